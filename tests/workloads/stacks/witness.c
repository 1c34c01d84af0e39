/* witness.c - preloaded, has libgcc unwind the same stacks as profd.
 *
 * A timer interrupts the program. The handler walks the stack, then spins in witness_hold until
 * profd must have sampled it. At exit, $WITNESS gets one line of FILE:ADDRESS for each walk. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

#include "busy.h"

#define WORK_NS 100000
#define HOLD_NS 110000
#define MAX_ADDRESSES (1 << 22)

static timer_t timer;
static uintptr_t addresses[MAX_ADDRESSES]; /* Each walk ends in a 0. */
static size_t used;

static long thread_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

SEPARATE void witness_hold(void)
{
	for (long end = thread_ns() + HOLD_NS; thread_ns() < end;)
		count(1000);
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *past_handler)
{
	int is_interrupted = 0;
	uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);

	*(bool *)past_handler |= is_interrupted;
	if (address && *(bool *)past_handler && used < MAX_ADDRESSES - 1)
		addresses[used++] = is_interrupted ? address : address - 1;
	return _URC_NO_REASON;
}

static void walk(void)
{
	_Unwind_Backtrace(note_frame, &(bool){ false });
	addresses[used++] = 0;
}

static void arm(void)
{
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = WORK_NS }, NULL);
}

SEPARATE void witness_handler(int signal)
{
	int saved_errno = errno;

	(void)signal;
	if (used < MAX_ADDRESSES / 2) {
		walk();
		witness_hold();
		arm();
	}
	errno = saved_errno;
}

__attribute__((constructor)) static void start(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };

	walk(); /* libgcc sets itself up on first use. */
	sigaction(SIGRTMIN,
	          &(struct sigaction){ .sa_handler = witness_handler, .sa_flags = SA_RESTART },
	          NULL);
	timer_create(CLOCK_MONOTONIC, &event, &timer);
	arm();
}

__attribute__((destructor)) static void finish(void)
{
	signal(SIGRTMIN, SIG_IGN);

	FILE *out = fopen(getenv("WITNESS"), "w");
	for (size_t i = 0; i < used; i++) {
		struct dl_find_object found;

		if (addresses[i] == 0)
			fputc('\n', out);
		else if (_dl_find_object((void *)addresses[i], &found) == 0)
			fprintf(out, "%s:%lx ", found.dlfo_link_map->l_name,
			        addresses[i] - found.dlfo_link_map->l_addr);
	}
	fclose(out);
}
