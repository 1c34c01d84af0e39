/* memo.h - remembers the ids that work already done has given, by a hash of its input.
 *
 * Each key has one slot, and a newcomer evicts its holder: the work is then just done again. */
#pragma once

#include <stdint.h>

#define MEMO_SLOTS 32768

struct memo {
	struct memo_slot {
		uint64_t key;
		uint32_t id;
	} slots[MEMO_SLOTS];
};

/* 0 if the key is not there. */
static inline uint32_t memo_get(const struct memo *memo, uint64_t key)
{
	const struct memo_slot *slot = &memo->slots[key % MEMO_SLOTS];

	return slot->key == key ? slot->id : 0;
}

static inline uint32_t memo_put(struct memo *memo, uint64_t key, uint32_t id)
{
	memo->slots[key % MEMO_SLOTS] = (struct memo_slot){ key, id };
	return id;
}
