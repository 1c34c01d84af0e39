/* recording_decoder.h - applies the records of a segment's blocks to its dictionaries. */
#pragma once

#include "base/cursor.h"
#include "proto/recording_reader.h"

struct recording_decoder;

int recording_decoder_new(uint64_t segment_id, struct recording_decoder **ret);
void recording_decoder_free(struct recording_decoder *d);
DEFINE_CLEANUP(struct recording_decoder *, recording_decoder_free)

/* Decodes one decompressed block. After -EBADMSG the dictionaries are as they were before. */
int recording_decoder_block(struct recording_decoder *d, struct cursor records,
                            struct recording_block *ret);
