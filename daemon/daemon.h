/* daemon.h - the daemon's parts, connected to each other and to the event loop. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/capture/captures.h"
#include "daemon/process/cgroups.h"
#include "daemon/process/processes.h"

struct daemon {
	sd_event *event;
	struct config *config;
	struct workers *workers;
	struct sampler *sampler;
	struct clocks *clocks;
	struct waits *waits;
	struct sideband *sideband;
	struct binaries *binaries;
	struct kernel_symbols *kernel_symbols;
	struct perf_maps *perf_maps;
	struct agent_host *agent_host;
	struct cgroups cgroups;
	struct processes processes;
	struct captures captures;
	struct pipeline *pipeline;
	struct history *history; /* NULL in a private daemon. */

	/* Called after each round of work; is_tick says that the timer brought it. */
	void (*after_round)(bool is_tick, void *userdata);
	void *after_round_userdata;

	sd_event_source *ring_source;
	sd_event_source *tick_source;
	sd_event_source *round_source;
	uint64_t start_ns;
	uint64_t maintained_ns;
	uint64_t maintained_samples;
	bool is_idle; /* The last interval between maintenances brought no sample. */
	uint64_t trimmed_ns;
	uint64_t swept_ns;
};

/* Takes the config. A private daemon keeps no history and serves one recording. Logs its failures.
 */
int daemon_new(sd_event *event, struct config *config, bool is_private, struct daemon **ret);
/* Delivers and stores what has been sampled first. */
void daemon_free(struct daemon *d);
DEFINE_CLEANUP(struct daemon *, daemon_free)

/* Takes the config, and applies it without a gap in sampling. */
void daemon_reconfigure(struct daemon *d, struct config *config);

/* Asks for a round of work as soon as the event loop is free, and for ticks at the pace that the
 * captures now need. */
void daemon_wake(struct daemon *d);
