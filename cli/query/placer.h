/* placer.h - finds where in a profile the samples of a segment belong, if they are selected.
 *
 * Each of the segment's threads, label sets, frames and stacks is worked out once, when a sample
 * first needs it. */
#pragma once

#include "cli/query/selection.h"
#include "proto/recording_reader.h"

struct placer;

/* All three must outlive it. With addresses, frames are kept apart by file, address and line. */
int placer_new(const struct query *q, struct selection *selection, struct profile *p,
               bool addresses, struct placer **ret);
void placer_free(struct placer *pl);

/* Call for every block, in order, before placing its samples. */
int placer_begin_block(struct placer *pl, const struct recording_block *block);

/* False if the selectors refuse the sample. Otherwise fills in all of the event but its times
 * and its value. */
bool placer_place(struct placer *pl, const struct recording_sample *sample,
                  struct profile_event *event);

/* For count CPU ticks, just the node that placer_place gives each, or 0 if it refuses. This is
 * several times quicker. */
void placer_place_ticks(struct placer *pl, const struct recording_sample *ticks, size_t count,
                        uint32_t *nodes);
