/* processes.h - follows every process through the side-band events. */
#pragma once

#include "base/map.h"
#include "daemon/process/process.h"
#include "daemon/sampler/sideband_event.h"

struct agent_host;
struct perf_maps;
struct proc_scan;
struct sample_record;
struct sampler;
struct waits;
struct workers;

/* Past this many, one that is not tracked is looked up in /proc when it is sampled. */
#define PROCESSES_MAX 32768

struct process_hooks {
	/* Before a reading of /proc is applied: events up to now must have been. */
	void (*catch_up)(void *userdata);
	/* Samples that wait for a scan or an agent may be able to go on. */
	void (*progress)(void *userdata);
	/* An agent registered, changed its settings or went away. */
	void (*agents_changed)(void *userdata);
	/* The bits that a child of parent_pid gets in followers_after_exec. */
	uint32_t (*followers_of_child)(uint32_t parent_pid, void *userdata);
	/* How often the fast clock is to sample the process for recordings; 0 for never. */
	uint64_t (*wanted_period_ns)(const struct process *p, void *userdata);
	/* Likewise the interval at which its waits are recorded. */
	uint64_t (*wanted_wait_period_ns)(const struct process *p, void *userdata);
	void *userdata;
};

/* The owner fills in the first group and zeroes the rest. The files of daemon/process/ share it. */
struct processes {
	struct workers *workers;
	struct sampler *sampler;
	struct waits *waits;
	struct binaries *binaries;
	struct perf_maps *perf_maps;
	struct agent_host *agent_host;
	struct process_hooks hooks;

	struct map by_pid;
	struct map with_agent;
	uint32_t last_generation;
	struct proc_scan *full_scan;
	uint64_t full_scan_ns;
	bool wants_full_scan;
	uint64_t lost_events;
	uint64_t refused_agents;
};

void processes_release(struct processes *all);

static inline struct process *processes_find(const struct processes *all, uint32_t pid)
{
	return map_get(&all->by_pid, pid);
}

/* Events must come in order of time, and in order with the samples. */
void processes_apply(struct processes *all, const struct sideband_event *event);

/* The process that a sample was taken in, made up if its start was missed. NULL when out of
 * memory. The table keeps the reference. */
struct process *processes_identify(struct processes *all, const struct sample_record *sample);

/* Starts tracking pid, with mappings unknown, in place of any process that had it. */
struct process *processes_add_unknown(struct processes *all, uint32_t pid);

/* Adds a mapping to the process, or finds that it is an agent's block. */
void processes_add_mapping(struct process *p, const struct sideband_event *event);

/* Call every second or so: forgets the dead, and reads /proc again after lost events. */
void processes_maintain(struct processes *all, uint64_t now_ns);

/* Marks the root and all its present descendants with a follower's bit. */
void processes_follow_tree(struct processes *all, uint32_t root_pid, uint32_t bit);
void processes_unfollow(struct processes *all, uint32_t bit);

/* Gives a mapping its final state. Returns 0, or -EINPROGRESS until its index is there. */
int process_resolve_mapping(struct process *p, struct mapping *m);

/* For a process whose stacks pass through generated code. */
void process_open_perf_map(struct process *p);
