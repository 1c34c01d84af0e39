/* pipeline.h - takes records from the ring, in order with the side band, to finished samples. */
#pragma once

#include "base/macros.h"
#include "daemon/pipeline/sample.h"

struct cgroups;
struct kernel_symbols;
struct pipeline;
struct processes;
struct sideband;

struct pipeline_parts {
	struct processes *processes;
	struct sideband *sideband;
	struct kernel_symbols *kernel_symbols;
	struct cgroups *cgroups;
	size_t max_waiting_bytes;

	/* Both get a sample that is not finished. */
	bool (*is_excluded)(const struct sample *sample, void *userdata);
	bool (*is_wanted)(const struct sample *sample, void *userdata);
	void (*deliver)(const struct sample *sample, void *userdata);
	void *userdata;
};

struct pipeline_counters {
	uint64_t samples;
	uint64_t ends[UNWIND_ENDS];
	uint64_t out_of_memory;
	uint64_t unknown_cgroup;  /* Dropped, as it could not be told whether they were excluded. */
	uint64_t stackless_waits; /* Their stack was sent ahead, but did not arrive or was not kept.
	                           */
};

int pipeline_new(const struct pipeline_parts *parts, struct pipeline **ret);
void pipeline_free(struct pipeline *p);
DEFINE_CLEANUP(struct pipeline *, pipeline_free)

/* Handles all that has happened up to now. */
void pipeline_drain(struct pipeline *p);

/* Tries the samples that wait again. Those taken up to deadline_ns may wait no longer. */
void pipeline_retry(struct pipeline *p, uint64_t deadline_ns);

/* Whether every sample that was taken up to time_ns, and drained, and matters has been delivered.
 */
bool pipeline_is_settled(const struct pipeline *p, uint64_t time_ns,
                         bool (*matters)(const struct sample *, void *), void *userdata);

/* Gives back the memory that a burst of snapshots took. */
void pipeline_trim(struct pipeline *p);

const struct pipeline_counters *pipeline_counters(const struct pipeline *p);
