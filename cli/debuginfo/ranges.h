/* ranges.h - finds which of many items covers an address. A zeroed set is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct item_range {
	uint64_t start;
	uint64_t end;
	uint64_t item; /* Whatever identifies it to the caller. */
};

struct ranges {
	struct item_range *items;
	size_t count;
	size_t capacity;
};

/* Suits CLEANUP. */
void ranges_release(struct ranges *ranges);

/* Returns 0 or -ENOMEM. Ignores a range at address 0, where linkers leave discarded code. */
int ranges_add(struct ranges *ranges, struct item_range range);

/* Call after the last ranges_add. */
void ranges_sort(struct ranges *ranges);

/* Of the ranges with the nearest start at or below address, the last that covers it; or NULL.
 * Those with the same start stand right before it. */
const struct item_range *ranges_find(const struct ranges *ranges, uint64_t address);
