/* index_writer.h - assembles the parts of an index in memory and writes them out.
 *
 * A zeroed writer is empty. Failure to allocate sticks, and index_writer_finish reports it. */
#pragma once

#include "base/buffer.h"
#include "daemon/index/index_format.h"

struct index_writer {
	struct index_header header;
	struct buffer parts[INDEX_PARTS];
};

/* Suits CLEANUP. */
void index_writer_release(struct index_writer *w);

/* Returns the string's offset. */
uint32_t index_writer_string(struct index_writer *w, const char *text);

/* Each starts a range, above all earlier ones of its table. */
void index_writer_rule(struct index_writer *w, uint64_t start, uint16_t rule);
void index_writer_function(struct index_writer *w, uint64_t start, uint32_t name);

/* -EFBIG if the index would exceed INDEX_MAX_BYTES. */
int index_writer_finish(struct index_writer *w, int fd);
