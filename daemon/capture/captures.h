/* captures.h - the set of running captures, and the clocks that they need between them. */
#pragma once

#include "daemon/capture/capture.h"

#define CAPTURES_MAX 32

struct clocks;
struct pipeline_counters;
struct processes;

/* What was dropped before any capture could say whether it wanted it. */
struct early_losses {
	uint64_t ring_full[SAMPLE_CLOCKS];
	uint64_t untracked_waits;
	uint64_t out_of_memory;
	uint64_t unknown_cgroup;
};

/* The owner fills in the first group and zeroes the rest. */
struct captures {
	struct capture_environment environment;
	struct processes *processes;
	struct clocks *clocks;
	const struct pipeline_counters *pipeline;

	struct capture *slots[CAPTURES_MAX];
	struct early_losses passed_on;
	uint64_t fast_period_ns;
	bool follows_waits;
	/* What handling samples has cost. Serving clients is left out, or they could lower the
	 * rate. */
	uint64_t drain_cpu_ns;
};

void captures_release(struct captures *all);

/* Sampling has begun when this returns. -EBUSY if every slot is taken. */
int captures_start(struct captures *all, const struct capture_spec *spec, struct capture **ret);
void captures_stop(struct captures *all, struct capture *c);
void captures_remove(struct captures *all, struct capture *c);

/* Sets the fast clock and the hooks to what captures, agents and config now ask. */
int captures_adjust(struct captures *all);

bool captures_want(const struct captures *all, const struct sample *sample);
void captures_deliver(struct captures *all, const struct sample *sample);

/* Passes on to each capture what the sampler and the pipeline have had to drop. */
void captures_count_losses(struct captures *all);

/* The process_hooks of the same names. */
uint32_t captures_followers_of_child(const struct captures *all, uint32_t parent_pid);
uint64_t captures_wanted_period_ns(const struct captures *all, const struct process *p);
uint64_t captures_wanted_wait_period_ns(const struct captures *all, const struct process *p);

/* The captures other than the history. */
size_t captures_recording_count(const struct captures *all);
