/* string_pool.h - keeps one copy of each string, under an id and at an address that both last. */
#pragma once

#include "base/interner.h"

struct string_pool {
	struct interner entries; /* Its count is one more than the last id. */
	size_t text_bytes;
};

int string_pool_init(struct string_pool *pool);

/* Takes a zeroed pool too. Suits CLEANUP. */
void string_pool_release(struct string_pool *pool);

/* Adds at most len bytes of s, up to a NUL. Ids count from 1; 0 when out of memory. */
uint32_t string_pool_add(struct string_pool *pool, const char *s, size_t len);

/* "" for id 0. */
const char *string_pool_get(const struct string_pool *pool, size_t id);
