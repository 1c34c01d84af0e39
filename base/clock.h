/* clock.h - reads the system's clocks in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec ts = { 0 };

	clock_gettime(clock, &ts);
	return (uint64_t)ts.tv_sec * NS_PER_S + (uint64_t)ts.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* CLOCK_REALTIME minus CLOCK_MONOTONIC. It changes only at a step or a suspend. */
static inline int64_t clock_wall_offset_ns(void)
{
	uint64_t before = 0;
	uint64_t wall = 0;

	/* Being preempted between the two readings would look like a step. */
	for (int attempt = 0; attempt < 4; attempt++) {
		before = monotonic_ns();
		wall = clock_ns(CLOCK_REALTIME);
		if (monotonic_ns() - before < 50 * NS_PER_US)
			break;
	}
	return (int64_t)(wall - before);
}
