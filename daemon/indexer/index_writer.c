/* index_writer.c - assembles the parts of an index in memory and writes them out. */
#include "daemon/indexer/index_writer.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "base/io.h"

DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

void index_writer_release(struct index_writer *w)
{
	for (size_t i = 0; i < INDEX_PARTS; i++)
		buffer_release(&w->parts[i]);
}

uint32_t index_writer_string(struct index_writer *w, const char *text)
{
	struct buffer *strings = &w->parts[INDEX_STRINGS];
	size_t offset = strings->len;

	buffer_append(strings, text, strlen(text) + 1);
	return (uint32_t)offset;
}

static struct index_block *last_block(const struct buffer *blocks)
{
	return blocks->len ? (struct index_block *)(blocks->data + blocks->len) - 1 : NULL;
}

static void start_range(struct buffer *blocks, struct buffer *starts, uint64_t start)
{
	struct index_block *block = last_block(blocks);

	if (!block || block->ranges == INDEX_BLOCK_RANGES || start - block->address > UINT16_MAX) {
		struct index_block next = {
			.address = start,
			.first_range = (uint32_t)(starts->len / sizeof(uint16_t)),
		};

		buffer_append(blocks, &next, sizeof(next));
		block = last_block(blocks);
	}
	if (blocks->failed || !block)
		return;

	uint16_t distance = (uint16_t)(start - block->address);
	buffer_append(starts, &distance, sizeof(distance));
	block->ranges++;
}

void index_writer_rule(struct index_writer *w, uint64_t start, uint16_t rule)
{
	start_range(&w->parts[INDEX_RULE_BLOCKS], &w->parts[INDEX_RULE_STARTS], start);
	buffer_append(&w->parts[INDEX_RULE_VALUES], &rule, sizeof(rule));
}

void index_writer_function(struct index_writer *w, uint64_t start, uint32_t name)
{
	start_range(&w->parts[INDEX_FUNCTION_BLOCKS], &w->parts[INDEX_FUNCTION_STARTS], start);
	buffer_append(&w->parts[INDEX_FUNCTION_VALUES], &name, sizeof(name));
}

static int pad_parts(struct index_writer *w)
{
	static const uint8_t zeros[INDEX_PART_ALIGNMENT];
	uint64_t total = sizeof(w->header);

	for (size_t i = 0; i < INDEX_PARTS; i++) {
		struct buffer *part = &w->parts[i];

		w->header.part_bytes[i] = part->len;
		buffer_append(part, zeros, index_padded(part->len) - part->len);
		if (part->failed)
			return -ENOMEM;
		total += part->len;
	}
	return total > INDEX_MAX_BYTES ? -EFBIG : 0;
}

static int seal_header(struct index_writer *w)
{
	CLEANUP(XXH3_freeStatep) XXH3_state_t *state = XXH3_createState();
	if (!state)
		return -ENOMEM;

	XXH3_64bits_reset(state);
	XXH3_64bits_update(state, (const char *)&w->header + INDEX_CHECKSUM_START,
	                   sizeof(w->header) - INDEX_CHECKSUM_START);
	for (size_t i = 0; i < INDEX_PARTS; i++)
		XXH3_64bits_update(state, w->parts[i].data, w->parts[i].len);

	w->header.checksum = XXH3_64bits_digest(state);
	memcpy(w->header.magic, INDEX_MAGIC, sizeof(w->header.magic));
	return 0;
}

int index_writer_finish(struct index_writer *w, int fd)
{
	int r = pad_parts(w);
	if (r < 0)
		return r;

	r = seal_header(w);
	if (r < 0)
		return r;

	r = write_all(fd, &w->header, sizeof(w->header));
	for (size_t i = 0; r >= 0 && i < INDEX_PARTS; i++)
		r = write_all(fd, w->parts[i].data, w->parts[i].len);
	return r;
}
