/* pool.h - an event loop with a worker pool, as a cmocka fixture. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "daemon/workers/workers.h"
#include "tests/unit/unit.h"

static struct {
	sd_event *event;
	struct workers *workers;
} pool;

static inline int pool_setup(void **state)
{
	(void)state;
	return sd_event_new(&pool.event) < 0 || workers_new(pool.event, &pool.workers) < 0 ? -1 : 0;
}

static inline int pool_teardown(void **state)
{
	(void)state;
	workers_free(pool.workers);
	sd_event_unref(pool.event);
	return 0;
}

static inline void ignore_progress(void *userdata)
{
	(void)userdata;
}

#define RUN_UNTIL(condition)                                                                       \
	do {                                                                                       \
		uint64_t end_ns_ = monotonic_ns() + 60 * NS_PER_S;                                 \
		while (!(condition)) {                                                             \
			assert_true(monotonic_ns() < end_ns_);                                     \
			assert_true(sd_event_run(pool.event, 100000) >= 0);                        \
		}                                                                                  \
	} while (0)

static inline void skip_unless_root(void)
{
	if (geteuid() != 0) {
		print_message("Skipped: this needs root.\n");
		skip();
	}
}

static inline void end_child(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}
