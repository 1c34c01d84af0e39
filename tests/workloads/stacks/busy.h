/* busy.h - lets a workload keep one function hot for a fixed CPU time. */
#pragma once

#include <stdbool.h>
#include <time.h>

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define BUSY_NS 200000000

static inline bool is_time_up(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return used.tv_sec > 0 || used.tv_nsec > BUSY_NS;
}

static inline __attribute__((always_inline)) void count(long turns)
{
	for (volatile long i = 0; i < turns; i++)
		continue;
}

#define BE_BUSY()                                                                                  \
	while (!is_time_up())                                                                      \
	count(200000)
