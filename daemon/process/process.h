/* process.h - one program in one process: it begins with a fork or an exec, and ends with the
 * next exec or the exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/process/address_space.h"
#include "proto/bpf_maps.h"

struct agent;
struct job;
struct perf_map;
struct processes;
struct waiting_samples;

/* Where the sampler's entry may still show mappings that have been replaced. */
struct stale_range {
	uint32_t generation; /* The last one that does. */
	uint64_t since_ns;
	uint64_t start;
	uint64_t end;
};

struct process {
	struct processes *table;
	uint32_t references;
	uint64_t serial; /* Tells its names from any other process's, or an earlier agent's. */
	uint32_t pid;
	uint32_t parent_pid;
	uint64_t since_ns;           /* Its fork or exec; 0 if that was not seen. */
	uint64_t may_be_dead_ns;     /* From when to check; 0 while there is no reason to. */
	bool main_thread_has_exited; /* No record will tell when the last of the others does. */
	char comm[COMM_BYTES];
	uint64_t cgroup_id; /* From its last sample. */
	bool is_current;    /* No later process has its pid, and it has not been found dead. */

	/* From its last sample on the fast clock; see sample_record. */
	bool has_owner;
	uint32_t owner_uid;

	/* Only BPF can see this, so it is known from the first sample on. */
	bool has_instance;
	struct process_instance instance;

	struct address_space *space;
	bool space_is_unknown; /* Until /proc has been read. */
	uint64_t scanned_ns;
	bool is_being_scanned;
	struct perf_map *perf_map;

	/* A bit for each capture that follows it as part of a tree of processes, and for each that
	 * will after its next exec. */
	uint32_t followers;
	uint32_t followers_after_exec;

	struct agent *agent;
	struct job *agent_job;
	uint32_t agent_uid;

	/* What the sampler has been told. The generation is 0 while it has no entry. */
	uint32_t generation;
	uint64_t mappings_hash;
	uint64_t settings_hash;
	uint64_t mirrored_ns;
	struct stale_range stale;
	struct wait_target wait_target;

	struct waiting_samples *waiting;
};

/* NULL when out of memory. */
struct process *process_new(struct processes *table, uint32_t pid, uint64_t since_ns);
struct process *process_ref(struct process *p);
void process_unref(struct process *p);
void process_set_comm(struct process *p, const char *comm);
void process_renew_serial(struct process *p);
