/* text.c - makes untrusted bytes safe to show. */
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

static bool is_printable(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
	bool line_break = c == 0x2028 || c == 0x2029;
	bool surrogate = c >= 0xd800 && c < 0xe000;

	return !control && !line_break && !surrogate && c <= 0x10ffff;
}

/* The length of the printable character at s, or 0 if there is none (RFC 3629). */
static size_t printable_length(const uint8_t *s, size_t available)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };

	if (s[0] < 0x80)
		return is_printable(s[0]);
	if (s[0] < 0xc0 || s[0] >= 0xf8)
		return 0;

	size_t len = 2U + (s[0] >= 0xe0) + (s[0] >= 0xf0);
	if (len > available)
		return 0;

	uint32_t c = s[0] & (0x7fU >> len);
	for (size_t i = 1; i < len; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (s[i] & 0x3fU);
	}
	return c >= smallest[len] && is_printable(c) ? len : 0;
}

void text_make_printable(char *text, size_t len)
{
	for (size_t i = 0; i < len;) {
		size_t n = printable_length((const uint8_t *)text + i, len - i);

		if (n == 0)
			text[i++] = '?';
		i += n;
	}
}

void text_hex(const void *bytes, size_t len, char *hex)
{
	static const char digits[] = "0123456789abcdef";

	for (const unsigned char *byte = bytes; len > 0; byte++, len--) {
		*hex++ = digits[*byte >> 4];
		*hex++ = digits[*byte & 15];
	}
	*hex = '\0';
}
