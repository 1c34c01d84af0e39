/* syncer.h - flushes files to the disk without making the event loop wait. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct syncer;

int syncer_new(struct syncer **ret);
/* Waits for all that was asked for. */
void syncer_free(struct syncer *s);
DEFINE_CLEANUP(struct syncer *, syncer_free)

/* Syncs a duplicate of fd soon. If the disk is so far behind that the queue is full, the file is
 * left to the kernel's own writeback. */
void syncer_request(struct syncer *s, int fd);

/* The negative errno of a sync that has failed since the last call, or 0. */
int syncer_take_error(struct syncer *s);
