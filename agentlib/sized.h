/* sized.h - copies the API's structs, which begin with the size that their caller knows. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

/* Anything larger is a size that was never set. */
#define SIZED_MAX_BYTES 4096

/* The caller's size, or 0 if it cannot be one. */
static inline size_t sized_size(const void *theirs)
{
	size_t size;

	memcpy(&size, theirs, sizeof(size));
	return size >= sizeof(size) && size <= SIZED_MAX_BYTES ? size : 0;
}

/* Defaults the fields that the caller lacks. Fails if it sets one that we lack. */
static inline bool sized_read(const void *theirs, void *ours, size_t our_size)
{
	size_t size = sized_size(theirs);

	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return false;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, MIN(size, our_size));
	return size != 0;
}

/* Keeps the caller's size, and zeroes the fields that we lack. */
static inline bool sized_write(void *theirs, const void *ours, size_t our_size)
{
	size_t size = sized_size(theirs);

	if (!size)
		return false;
	memset(theirs, 0, size);
	memcpy(theirs, ours, MIN(size, our_size));
	memcpy(theirs, &size, sizeof(size));
	return true;
}
