/* map.h - a hash table from 64-bit keys to pointers. A zeroed map is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
	uint64_t key;
	void *value;
};

struct map {
	struct map_slot *slots;
	size_t capacity;
	size_t count;
};

/* Frees the table but not the values, and leaves it empty. Suits CLEANUP. */
void map_release(struct map *m);

void *map_get(const struct map *m, uint64_t key);

/* Adds or replaces. value is not NULL. Returns 0 or -ENOMEM. */
int map_put(struct map *m, uint64_t key, void *value);

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *m, uint64_t key);

/* The next value at or after *position, or NULL at the end. */
void *map_next(const struct map *m, size_t *position);

/* Sets the variable to each value in turn. The body must not add or remove keys. */
#define MAP_FOREACH(variable, m)                                                                   \
	for (size_t position_##variable = 0; ((variable) = map_next((m), &position_##variable));)
