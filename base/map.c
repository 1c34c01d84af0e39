/* map.c - a hash table from 64-bit keys to pointers, with linear probing. */
#include "base/map.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"

/* The slot that holds key, or the free one where it belongs. */
static struct map_slot *find(const struct map *m, uint64_t key)
{
	size_t mask = m->capacity - 1;
	size_t i = hash_u64(key) & mask;

	while (m->slots[i].value && m->slots[i].key != key)
		i = (i + 1) & mask;
	return &m->slots[i];
}

static int grow(struct map *m)
{
	struct map bigger = { .capacity = m->capacity ? m->capacity * 2 : 16, .count = m->count };

	bigger.slots = calloc(bigger.capacity, sizeof(*bigger.slots));
	if (!bigger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < m->capacity; i++)
		if (m->slots[i].value)
			*find(&bigger, m->slots[i].key) = m->slots[i];
	free(m->slots);
	*m = bigger;
	return 0;
}

void map_release(struct map *m)
{
	free(m->slots);
	*m = (struct map){ 0 };
}

void *map_get(const struct map *m, uint64_t key)
{
	return m->count ? find(m, key)->value : NULL;
}

int map_put(struct map *m, uint64_t key, void *value)
{
	if (m->count * 3 >= m->capacity * 2 && grow(m) < 0)
		return -ENOMEM;

	struct map_slot *slot = find(m, key);
	m->count += !slot->value;
	*slot = (struct map_slot){ key, value };
	return 0;
}

void *map_remove(struct map *m, uint64_t key)
{
	struct map_slot *slot = m->count ? find(m, key) : NULL;

	if (!slot || !slot->value)
		return NULL;

	void *value = slot->value;
	size_t mask = m->capacity - 1;
	size_t hole = (size_t)(slot - m->slots);

	/* Pull back each later entry whose probe passed over the hole. */
	for (size_t i = (hole + 1) & mask; m->slots[i].value; i = (i + 1) & mask) {
		if (((i - hash_u64(m->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			m->slots[hole] = m->slots[i];
			hole = i;
		}
	}
	m->slots[hole].value = NULL;
	m->count--;
	return value;
}

void *map_next(const struct map *m, size_t *position)
{
	while (*position < m->capacity) {
		void *value = m->slots[(*position)++].value;

		if (value)
			return value;
	}
	return NULL;
}
