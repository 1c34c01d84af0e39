/* buffer.c - growable bytes and arrays. */
#include "base/buffer.h"

#include <stdarg.h>
#include <string.h>

bool array_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t item_size)
{
	void *array;

	if (needed <= *capacity)
		return true;

	size_t grown = MAX(needed, *capacity + *capacity / 2 + 4);
	memcpy(&array, array_pointer, sizeof(array));
	array = reallocarray(array, grown, item_size);
	if (!array)
		return false;

	memcpy(array_pointer, &array, sizeof(array));
	*capacity = grown;
	return true;
}

bool array_extend(void *array_pointer, size_t *count, size_t *capacity, size_t needed,
                  size_t item_size)
{
	char *array;

	if (needed <= *count)
		return true;
	if (!array_reserve(array_pointer, capacity, needed, item_size))
		return false;

	memcpy(&array, array_pointer, sizeof(array));
	memset(array + *count * item_size, 0, (needed - *count) * item_size);
	*count = needed;
	return true;
}

void buffer_release(struct buffer *b)
{
	free(b->data);
	*b = (struct buffer){ 0 };
}

uint8_t *buffer_reserve(struct buffer *b, size_t n)
{
	if (b->failed || n >= SIZE_MAX - b->len ||
	    !ARRAY_RESERVE(b->data, b->capacity, b->len + MAX(n, 1))) {
		b->failed = true;
		return NULL;
	}
	return b->data + b->len;
}

void buffer_append(struct buffer *b, const void *data, size_t n)
{
	uint8_t *p = buffer_reserve(b, n);

	if (p && n > 0) {
		memcpy(p, data, n);
		b->len += n;
	}
}

void buffer_append_uleb128(struct buffer *b, uint64_t value)
{
	uint8_t *p = buffer_reserve(b, 10);

	if (!p)
		return;
	for (; value >= 0x80; value >>= 7)
		*p++ = (uint8_t)(value | 0x80);
	*p++ = (uint8_t)value;
	b->len = (size_t)(p - b->data);
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
	for (size_t room = 128;;) {
		char *p = (char *)buffer_reserve(b, room);
		va_list args;

		if (!p)
			return;
		va_start(args, format);
		int len = vsnprintf(p, room, format, args);
		va_end(args);
		if (len < 0) {
			b->failed = true;
			return;
		}
		if ((size_t)len < room) {
			b->len += (size_t)len;
			return;
		}
		room = (size_t)len + 1;
	}
}

void buffer_consume(struct buffer *b, size_t n)
{
	if (n == 0)
		return;
	b->len -= n;
	memmove(b->data, b->data + n, b->len);
}
