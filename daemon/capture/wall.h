/* wall.h - enters waits in a segment, each with the thread that ended it. */
#pragma once

#include "daemon/pipeline/sample.h"
#include "proto/recording.h"

struct recording_writer;

#define WAKER_SLOTS 1024

/* The threads that ended waits, until those waits come through. Their ids belong to one segment:
 * zero it for each. */
struct wakers {
	struct waker {
		uint64_t wake_ns;
		uint32_t thread;
		uint32_t stack;
	} slots[WAKER_SLOTS];
};

/* What a capture takes of a wait. */
struct wall_window {
	uint64_t start_ns;
	uint64_t stop_ns;
	uint64_t interval_ns;
};

/* described has the thread, stack, labels and span of the sample. */
void wall_note_waker(struct wakers *wakers, const struct wait_times *times,
                     const struct recording_sample *described);
void wall_add_wait(struct recording_writer *w, const struct wakers *wakers,
                   const struct wall_window *window, const struct wait_times *times,
                   const struct recording_sample *described);
