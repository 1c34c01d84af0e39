/* wall.c - enters waits in a segment, each with the thread that ended it. */
#include "daemon/capture/wall.h"

#include "base/hash.h"
#include "proto/recording_writer.h"

void wall_note_waker(struct wakers *wakers, const struct wait_times *times,
                     const struct recording_sample *described)
{
	wakers->slots[hash_u64(times->wake_ns) % WAKER_SLOTS] =
		(struct waker){ times->wake_ns, described->thread, described->stack };
}

static void add_part(struct recording_writer *w, const struct wall_window *window,
                     struct recording_sample part, uint64_t begin_ns, uint64_t end_ns,
                     uint64_t weight_ns)
{
	if (weight_ns == 0 || end_ns <= window->start_ns || begin_ns >= window->stop_ns)
		return;

	part.time_ns = MAX(begin_ns, window->start_ns);
	part.duration_ns = MIN(end_ns, window->stop_ns) - part.time_ns;
	part.weight_ns = weight_ns == end_ns - begin_ns ? part.duration_ns : weight_ns;

	/* The sampler works at the shortest interval that anyone wants; this one may be longer. */
	if (part.weight_ns < window->interval_ns) {
		if (hash_u64(hash_u64(begin_ns)) % window->interval_ns >= part.weight_ns)
			return;
		part.weight_ns = window->interval_ns;
	}
	recording_writer_sample(w, &part);
}

void wall_add_wait(struct recording_writer *w, const struct wakers *wakers,
                   const struct wall_window *window, const struct wait_times *times,
                   const struct recording_sample *described)
{
	const struct waker *waker = &wakers->slots[hash_u64(times->wake_ns) % WAKER_SLOTS];
	struct recording_sample blocked = *described, runnable = *described;

	blocked.kind = SAMPLE_WALL_BLOCKED;
	if (waker->wake_ns == times->wake_ns) {
		blocked.waker_thread = waker->thread;
		blocked.waker_stack = waker->stack;
	}
	add_part(w, window, blocked, times->begin_ns, times->wake_ns, times->blocked_weight_ns);

	runnable.kind = SAMPLE_WALL_RUNNABLE;
	add_part(w, window, runnable, times->wake_ns, times->end_ns, times->runnable_weight_ns);
}
