/* string_pool.c - keeps one copy of each string, under an id and at an address that both last. */
#include "base/string_pool.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

struct entry {
	uint64_t hash; /* The key. */
	char *text;
};

int string_pool_init(struct string_pool *pool)
{
	pool->text_bytes = 0;
	return interner_init(&pool->entries, sizeof(struct entry), offsetof(struct entry, text));
}

void string_pool_release(struct string_pool *pool)
{
	const struct entry *entries = pool->entries.items;

	for (size_t id = 1; id < pool->entries.count; id++)
		free(entries[id].text);
	interner_release(&pool->entries);
}

uint32_t string_pool_add(struct string_pool *pool, const char *s, size_t len)
{
	len = strnlen(s, len);

	/* Should two strings share a hash, the later one moves on to the next salt. */
	for (uint64_t salt = 0;; salt++) {
		uint64_t hash = hash_bytes(s, len, salt);
		uint32_t id = interner_add(&pool->entries, &hash);

		if (id == 0)
			return 0;

		struct entry *entry = interner_item(&pool->entries, id);
		if (!entry->text) {
			entry->text = strndup(s, len);
			pool->text_bytes += len + 1;
			return entry->text ? id : 0;
		}
		if (strncmp(entry->text, s, len) == 0 && entry->text[len] == '\0')
			return id;
	}
}

const char *string_pool_get(const struct string_pool *pool, size_t id)
{
	const struct entry *entry = interner_item(&pool->entries, id);

	return entry->text ? entry->text : "";
}
