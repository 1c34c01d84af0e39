/* block_sigsafe.c - writes names and answers to the shared block, from any number of handlers. */
#include "agentlib/block.h"

#include "agentlib/system.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"

#define NAME_PROBES 64

/* A lap of the ring ends early once it has been beyond USUAL_LAP_BYTES for LONG_LAP_NS. So a
 * process at the host's low rate never touches, or pays for, the rest of the ring. */
#define USUAL_LAP_BYTES (256 << 10)
#define LONG_LAP_NS (4 * NS_PER_S)

/* A memfd's page is charged at its first touch. With vm.overcommit_memory=2 that can be refused,
 * and a store would then get SIGBUS. */
static bool back(const uint8_t *start, _Atomic uint32_t *backed, size_t bytes)
{
	for (uint32_t known = *backed; known < bytes; *backed = known += PAGE_BYTES)
		if (!page_is_readable((uintptr_t)start + known))
			return false;
	return true;
}

static inline uint64_t word_at(const char *text)
{
	uint64_t word;

	memcpy(&word, text, sizeof(word));
	return word;
}

/* The last eight bytes, or all of a shorter text. */
static inline uint64_t last_word(const char *text, size_t len)
{
	uint64_t word = 0;

	if (len >= sizeof(word))
		return word_at(text + len - sizeof(word));
	for (size_t i = 0; i < len; i++)
		word = word << 8 | (uint8_t)text[i];
	return word;
}

static inline uint64_t hash_text(uint64_t hash, const char *text, size_t len)
{
	for (size_t i = 0; i + sizeof(hash) < len; i += sizeof(hash))
		hash = hash * 33 + (word_at(text + i) ^ hash >> 29);
	return hash_u64(hash + len) ^ last_word(text, len);
}

/* For texts this short, the call of memcmp would cost more than the comparison. */
static inline bool texts_are_equal(const char *a, const char *b, size_t len)
{
	uint64_t difference = last_word(a, len) ^ last_word(b, len);

	for (size_t i = 0; i + sizeof(difference) < len; i += sizeof(difference))
		difference |= word_at(a + i) ^ word_at(b + i);
	return difference == 0;
}

static size_t entry_size(const struct block_name *name)
{
	return sizeof(struct agent_name) + name->name_length + 1 + name->source_length + 1;
}

static bool entry_holds(const struct block *block, uint32_t id, const struct block_name *name)
{
	const struct agent_name *entry = (const void *)(block->names + id);
	const char *text = (const char *)(entry + 1);

	return entry->size == entry_size(name) && entry->kind == name->kind &&
	       texts_are_equal(text, name->name, name->name_length) && !text[name->name_length] &&
	       texts_are_equal(text + name->name_length + 1, name->source, name->source_length);
}

static uint32_t add_entry(struct block *block, const struct block_name *name)
{
	uint32_t room = ((uint32_t)entry_size(name) + 3) & ~3U;
	uint32_t id = block->names_used;

	do {
		if (room > BLOCK_NAMES_BYTES - id ||
		    !back(block->names, &block->names_backed, id + room))
			return 0;
	} while (!atomic_compare_exchange_weak(&block->names_used, &id, id + room));

	/* The table starts zeroed, which ends both strings. */
	struct agent_name *entry = (void *)(block->names + id);
	char *text = (char *)(entry + 1);

	*entry = (struct agent_name){ .size = (uint16_t)entry_size(name), .kind = name->kind };
	memcpy(text, name->name, name->name_length);
	memcpy(text + name->name_length + 1, name->source, name->source_length);
	return id;
}

uint32_t block_intern(struct block *block, const struct block_name *name)
{
	uint64_t hash = hash_u64(hash_u64(hash_text(name->kind, name->name, name->name_length)) +
	                         hash_text(0, name->source, name->source_length));

	for (size_t probe = 0; probe < NAME_PROBES; probe++) {
		_Atomic uint32_t *slot = &block->name_slots[(hash + probe) % BLOCK_NAME_SLOTS];
		uint32_t id = *slot;

		if (!id) {
			uint32_t added = add_entry(block, name);

			/* If another thread took the slot, the entry serves this once. */
			atomic_compare_exchange_strong(slot, &id, added);
			return added;
		}
		if (entry_holds(block, id, name))
			return id;
	}
	return 0;
}

static void copy_to_ring(struct block *block, uint64_t position, const void *data, size_t len)
{
	size_t offset = position % BLOCK_RING_BYTES;
	size_t first = MIN(len, BLOCK_RING_BYTES - offset);

	memcpy(block->ring + offset, data, first);
	memcpy(block->ring, (const uint8_t *)data + first, len - first);
}

/* Needs no ordering: a reader takes only a record whose checksum holds. */
static void write_record(struct block *block, struct agent_answer_record *record,
                         const struct agent_answer_frame *frames)
{
	size_t frame_bytes = agent_answer_frame_bytes(record);
	size_t end = record->position % BLOCK_RING_BYTES + sizeof(*record) + frame_bytes;

	if (!back(block->ring, &block->ring_backed, MIN(end, BLOCK_RING_BYTES)))
		return;
	record->checksum = agent_answer_checksum(record, frames);
	if (frame_bytes)
		copy_to_ring(block, record->position + sizeof(*record), frames, frame_bytes);
	copy_to_ring(block, record->position, record, sizeof(*record));
}

static void end_long_lap(struct block *block, uint64_t now_ns)
{
	uint64_t *head = &block->header->ring_head;
	uint64_t position = __atomic_load_n(head, __ATOMIC_RELAXED);
	uint32_t left = BLOCK_RING_BYTES - (uint32_t)(position % BLOCK_RING_BYTES);
	uint64_t outgrown_ns = block->outgrown_ns;

	if (BLOCK_RING_BYTES - left < USUAL_LAP_BYTES) {
		if (outgrown_ns)
			block->outgrown_ns = 0;
		return;
	}
	if (!outgrown_ns) {
		block->outgrown_ns = now_ns;
		return;
	}

	struct agent_answer_record filler = { .position = position, .size = left };
	if (now_ns > outgrown_ns + LONG_LAP_NS && left >= sizeof(filler) &&
	    __atomic_compare_exchange_n(head, &position, position + left, false, __ATOMIC_RELAXED,
	                                __ATOMIC_RELAXED))
		write_record(block, &filler, NULL);
}

void block_append(struct block *block, struct agent_answer_record *record,
                  const struct agent_answer_frame *frames)
{
	size_t size = sizeof(*record) + agent_answer_frame_bytes(record);

	end_long_lap(block, record->time_ns);
	record->size = (uint32_t)((size + AGENT_ANSWER_ALIGN - 1) & -(size_t)AGENT_ANSWER_ALIGN);
	record->position =
		__atomic_fetch_add(&block->header->ring_head, record->size, __ATOMIC_RELAXED);
	write_record(block, record, frames);
}
