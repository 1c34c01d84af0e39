/* cursor.h - bounds-checked reading of bytes that may be truncated or hostile.
 *
 * Failure sticks: after it, integers read as 0 and cursor_take gives NULL. Read a group of
 * fields, then check failed. Integers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *data;
	size_t len;
	size_t pos;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t len)
{
	return (struct cursor){ .data = data, .len = len };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->failed ? 0 : c->len - c->pos;
}

static inline const uint8_t *cursor_take(struct cursor *c, size_t n)
{
	/* n comes from the input, so pos + n could wrap; len - pos cannot. */
	if (c->failed || n > c->len - c->pos) {
		c->failed = true;
		return NULL;
	}
	c->pos += n;
	return c->data + (c->pos - n);
}

/* Whether these n bytes come next. Consumes nothing. */
static inline bool cursor_starts_with(const struct cursor *c, const void *bytes, size_t n)
{
	return cursor_left(c) >= n && memcmp(c->data + c->pos, bytes, n) == 0;
}

/* Moves to where these n bytes next occur. False, and no move, if they do not. */
static inline bool cursor_skip_to(struct cursor *c, const void *bytes, size_t n)
{
	const uint8_t *found =
		cursor_left(c) ? memmem(c->data + c->pos, cursor_left(c), bytes, n) : NULL;

	if (found)
		c->pos = (size_t)(found - c->data);
	return found;
}

/* Copies n bytes to out, or zeroes it on failure. */
static inline void cursor_read(struct cursor *c, void *out, size_t n)
{
	const uint8_t *p = cursor_take(c, n);

	if (p)
		memcpy(out, p, n);
	else
		memset(out, 0, n);
}

/* The next n bytes as a cursor of their own. */
static inline struct cursor cursor_nested(struct cursor *c, size_t n)
{
	const uint8_t *p = cursor_take(c, n);

	return (struct cursor){ .data = p, .len = p ? n : 0, .failed = c->failed };
}

#define DEFINE_CURSOR_INTEGER(bits)                                                                \
	static inline uint##bits##_t cursor_u##bits(struct cursor *c)                              \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		cursor_read(c, &value, sizeof(value));                                             \
		return value;                                                                      \
	}
DEFINE_CURSOR_INTEGER(8)
DEFINE_CURSOR_INTEGER(16)
DEFINE_CURSOR_INTEGER(32)
DEFINE_CURSOR_INTEGER(64)

static inline uint64_t cursor_uleb128(struct cursor *c)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(c);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return c->failed ? 0 : value;
	}
	c->failed = true;
	return 0;
}

/* A string that ends in NUL within the input; "" on failure. */
static inline const char *cursor_string(struct cursor *c)
{
	size_t left = cursor_left(c);
	size_t len = left ? strnlen((const char *)c->data + c->pos, left) : 0;
	const uint8_t *p = cursor_take(c, len + 1);

	return p ? (const char *)p : "";
}
