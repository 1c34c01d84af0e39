/* buffer.h - growable bytes and arrays.
 *
 * A zeroed buffer is empty. Failure to allocate sticks: append a group, then check failed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct buffer {
	uint8_t *data;
	size_t len;
	size_t capacity;
	bool failed;
};

/* Frees the bytes and leaves the buffer empty and usable. Suits CLEANUP. */
void buffer_release(struct buffer *b);

/* Room for n more bytes at data + len, without changing len; NULL on failure. */
uint8_t *buffer_reserve(struct buffer *b, size_t n);

void buffer_append(struct buffer *b, const void *data, size_t n);
void buffer_append_uleb128(struct buffer *b, uint64_t value);

/* Leaves a NUL after the text, which len does not count. */
void buffer_printf(struct buffer *b, const char *format, ...) PRINTF_LIKE(2, 3);

/* Removes the first n bytes. */
void buffer_consume(struct buffer *b, size_t n);

/* Makes the malloc'ed array hold at least needed items; false when out of memory. */
#define ARRAY_RESERVE(array, capacity, needed)                                                     \
	array_reserve(&(array), &(capacity), (needed), sizeof(__typeof__(*(array))))
bool array_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t item_size);

/* The same, and adds zeroed items until count is at least needed. */
#define ARRAY_EXTEND(array, count, capacity, needed)                                               \
	((needed) <= (count) ||                                                                    \
	 array_extend(&(array), &(count), &(capacity), (needed), sizeof(__typeof__(*(array)))))
bool array_extend(void *array_pointer, size_t *count, size_t *capacity, size_t needed,
                  size_t item_size);
