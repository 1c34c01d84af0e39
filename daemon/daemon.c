/* daemon.c - the daemon's parts, connected to each other and to the event loop. */
#include "daemon/daemon.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "base/log.h"
#include "daemon/agents/agent.h"
#include "daemon/capture/history.h"
#include "daemon/config.h"
#include "daemon/index/kernel_symbols.h"
#include "daemon/index/perf_map.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/process/enrolment.h"
#include "daemon/process/rescan.h"
#include "daemon/sampler/clocks.h"
#include "daemon/sampler/sampler.h"
#include "daemon/sampler/sideband.h"
#include "daemon/sampler/waits.h"
#include "daemon/workers/workers.h"
#include "proto/paths.h"

#define TICK_NS NS_PER_S
#define IDLE_TICK_NS (2 * NS_PER_S)
#define RECORDING_TICK_NS (100 * NS_PER_MS)
#define SWEEP_INTERVAL_NS (60 * NS_PER_S)
#define TRIM_INTERVAL_NS (5 * NS_PER_S)

/* The ring is mapped twice over, and so counts twice in the daemon's resident memory. */
#define SMALLEST_RING_BYTES (4U << 20)
#define LARGEST_RING_BYTES (32U << 20)
#define RING_BYTES_PER_CPU (128U << 10)
#define PRIVATE_RING_BYTES (16U << 20)

/* A private daemon samples fast from its first moment, when nothing may be indexed yet. */
#define WAITING_BYTES (32U << 20)
#define PRIVATE_WAITING_BYTES (256U << 20)

static void catch_up(void *userdata)
{
	struct daemon *d = userdata;
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	kernel_symbols_check_modules(d->kernel_symbols);
	pipeline_drain(d->pipeline);
	d->captures.drain_cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void schedule_round(void *userdata)
{
	sd_event_source_set_enabled(((struct daemon *)userdata)->round_source, SD_EVENT_ONESHOT);
}

static void on_agents_changed(void *userdata)
{
	captures_adjust(&((struct daemon *)userdata)->captures);
}

static uint32_t followers_of_child(uint32_t parent_pid, void *userdata)
{
	return captures_followers_of_child(&((struct daemon *)userdata)->captures, parent_pid);
}

static uint64_t wanted_period_ns(const struct process *p, void *userdata)
{
	return captures_wanted_period_ns(&((struct daemon *)userdata)->captures, p);
}

static uint64_t wanted_wait_period_ns(const struct process *p, void *userdata)
{
	return captures_wanted_wait_period_ns(&((struct daemon *)userdata)->captures, p);
}

static void on_sweep_batch(void *userdata)
{
	catch_up(userdata);
	schedule_round(userdata);
}

static void on_cpu_online(unsigned cpu, void *userdata)
{
	clocks_restart_cpu(((struct daemon *)userdata)->clocks, cpu);
}

static bool is_excluded(const struct sample *sample, void *userdata)
{
	const struct daemon *d = userdata;
	char comm[COMM_BYTES];

	snprintf(comm, sizeof(comm), "%.*s", COMM_BYTES - 1, sample->record->process_name);
	return config_excludes(d->config, comm,
	                       cgroups_find(&d->cgroups, sample->record->cgroup_id).unit);
}

static bool is_wanted(const struct sample *sample, void *userdata)
{
	return captures_want(&((struct daemon *)userdata)->captures, sample);
}

static void deliver(const struct sample *sample, void *userdata)
{
	captures_deliver(&((struct daemon *)userdata)->captures, sample);
}

static void run_round(struct daemon *d, bool is_tick)
{
	catch_up(d);
	pipeline_retry(d->pipeline, 0);
	if (d->after_round)
		d->after_round(is_tick, d->after_round_userdata);
}

static int on_round_due(sd_event_source *source, void *userdata)
{
	(void)source;
	run_round(userdata, false);
	return 0;
}

static int on_ring_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	(void)source, (void)fd, (void)events;
	catch_up(userdata);
	return 0;
}

static void maintain(struct daemon *d, uint64_t now_ns)
{
	uint64_t samples = pipeline_counters(d->pipeline)->samples;

	d->is_idle = MOVE_VALUE(d->maintained_samples, samples) == samples;
	d->maintained_ns = now_ns;
	sideband_check_cpus(d->sideband, now_ns);
	processes_maintain(&d->processes, now_ns);
	if (d->history)
		history_maintain(d->history, now_ns, sideband_online_cpus(d->sideband));

	if (d->history && now_ns - d->swept_ns > SWEEP_INTERVAL_NS) {
		d->swept_ns = now_ns;
		waits_sweep(d->waits);
		waits_trim(d->waits);
	}

	if (now_ns - d->trimmed_ns < TRIM_INTERVAL_NS)
		return;
	d->trimmed_ns = now_ns;
	enrolment_refresh_all(&d->processes);
	binaries_maintain(d->binaries, now_ns);
	kernel_symbols_trim(d->kernel_symbols);
	pipeline_trim(d->pipeline);
	malloc_trim(0);
}

static void schedule_tick(struct daemon *d)
{
	uint64_t due_ns = d->maintained_ns + TICK_NS;

	if (d->is_idle && d->history)
		due_ns = MAX(due_ns, MIN(d->maintained_ns + IDLE_TICK_NS,
		                         history_flush_due_ns(d->history)));
	if (captures_recording_count(&d->captures) > 0)
		due_ns = MIN(due_ns, monotonic_ns() + RECORDING_TICK_NS);
	sd_event_source_set_time(d->tick_source, due_ns / NS_PER_US + 1);
}

static int on_tick(sd_event_source *source, uint64_t usec, void *userdata)
{
	struct daemon *d = userdata;
	uint64_t now_ns = monotonic_ns();

	(void)source, (void)usec;
	run_round(d, true);
	if (now_ns - d->maintained_ns >= TICK_NS)
		maintain(d, now_ns);
	schedule_tick(d);
	return 0;
}

void daemon_wake(struct daemon *d)
{
	schedule_round(d);
	schedule_tick(d);
}

static uint32_t ring_bytes(bool is_private)
{
	uint32_t bytes = is_private ? PRIVATE_RING_BYTES : SMALLEST_RING_BYTES;

	while (bytes < LARGEST_RING_BYTES &&
	       bytes < sysconf(_SC_NPROCESSORS_CONF) * RING_BYTES_PER_CPU)
		bytes *= 2;
	return bytes;
}

static int add_sources(struct daemon *d)
{
	int r = sd_event_add_io(d->event, &d->ring_source, sampler_ring_fd(d->sampler),
	                        EPOLLIN | EPOLLET, on_ring_readable, d);
	if (r >= 0)
		r = sd_event_add_defer(d->event, &d->round_source, on_round_due, d);
	if (r >= 0)
		r = sd_event_add_time_relative(d->event, &d->tick_source, CLOCK_MONOTONIC,
		                               TICK_NS / NS_PER_US, 10 * NS_PER_MS / NS_PER_US,
		                               on_tick, d);
	if (r >= 0)
		r = sd_event_source_set_enabled(d->tick_source, SD_EVENT_ON);
	return r;
}

static int add_naming(struct daemon *d)
{
	char cache_dir[PATH_MAX];

	int r = paths_in_state_dir(PATHS_INDEX, cache_dir);
	if (r >= 0)
		r = binaries_new(d->workers, cache_dir, schedule_round, d, &d->binaries);
	if (r >= 0)
		r = kernel_symbols_new(d->workers, schedule_round, d, &d->kernel_symbols);
	if (r >= 0)
		r = perf_maps_new(d->workers, schedule_round, d, &d->perf_maps);
	return r;
}

static int connect_parts(struct daemon *d, bool is_private)
{
	d->processes = (struct processes){
		.workers = d->workers,
		.sampler = d->sampler,
		.waits = d->waits,
		.binaries = d->binaries,
		.perf_maps = d->perf_maps,
		.agent_host = d->agent_host,
		.hooks = { catch_up, schedule_round, on_agents_changed, followers_of_child,
		           wanted_period_ns, wanted_wait_period_ns, d },
	};
	d->captures = (struct captures){
		.environment = { .sources = { d->kernel_symbols, &d->cgroups },
		                 .config = d->config },
		.processes = &d->processes,
		.clocks = d->clocks,
	};

	struct pipeline_parts parts = {
		.processes = &d->processes,
		.sideband = d->sideband,
		.kernel_symbols = d->kernel_symbols,
		.cgroups = &d->cgroups,
		.max_waiting_bytes = is_private ? PRIVATE_WAITING_BYTES : WAITING_BYTES,
		.is_excluded = is_excluded,
		.is_wanted = is_wanted,
		.deliver = deliver,
		.userdata = d,
	};
	int r = pipeline_new(&parts, &d->pipeline);
	if (r == 0)
		d->captures.pipeline = pipeline_counters(d->pipeline);
	return r;
}

static void apply_policy(struct daemon *d)
{
	sampler_reset_admissions(d->sampler,
	                         d->config->exclude.comm.count + d->config->exclude.unit.count > 0);
	agent_host_configure(d->agent_host, d->config);
	if (!d->history)
		return;

	int r = agent_host_publish(d->agent_host, paths_runtime_dir());
	if (r < 0)
		log_warning("Cannot publish the agents' policy in %s: %s. Agents will choose from "
		            "the default signals.",
		            paths_runtime_dir(), strerror(-r));
}

int daemon_new(sd_event *event, struct config *config, bool is_private, struct daemon **ret)
{
	CLEANUP(daemon_freep) struct daemon *d = calloc(1, sizeof(*d));
	if (!d) {
		config_free(config);
		return log_failure(-ENOMEM, "Out of memory.");
	}
	d->event = event;
	d->config = config;
	d->start_ns = d->maintained_ns = d->trimmed_ns = d->swept_ns = monotonic_ns();

	int r = workers_new(event, &d->workers);
	if (r < 0)
		return log_failure(r, "Cannot start the daemon's children: %s.", strerror(-r));
	r = sampler_new(ring_bytes(is_private), &d->sampler);
	if (r < 0)
		return r;
	r = sideband_new(d->workers, sampler_possible_cpus(d->sampler),
	                 &(struct sideband_callbacks){ catch_up, on_cpu_online, d }, &d->sideband);
	if (r < 0)
		return r;

	if ((r = add_sources(d)) < 0 || (r = add_naming(d)) < 0 ||
	    (r = clocks_new(d->workers, d->sampler, &d->clocks)) < 0 ||
	    (r = waits_new(event, d->sampler, on_sweep_batch, d, &d->waits)) < 0 ||
	    (r = agent_host_new(config, &d->agent_host)) < 0 ||
	    (r = connect_parts(d, is_private)) < 0)
		return log_failure(r, "Cannot start: %s.", strerror(-r));

	/* Exclusions must hold from the first tick, and the policy needs the store's lock. */
	apply_policy(d);
	if (!is_private) {
		r = history_new(&d->captures, &d->history);
		if (r < 0)
			return r;
		apply_policy(d);
		rescan_all(&d->processes);
	}
	*ret = MOVE_PTR(d);
	return 0;
}

void daemon_reconfigure(struct daemon *d, struct config *config)
{
	pipeline_drain(d->pipeline);
	config_free(MOVE_VALUE(d->config, config));
	d->captures.environment.config = config;
	apply_policy(d);
	enrolment_refresh_all(&d->processes);
	history_reconfigure(d->history);
}

void daemon_free(struct daemon *d)
{
	if (!d)
		return;
	if (d->history) {
		pipeline_drain(d->pipeline);
		pipeline_retry(d->pipeline, UINT64_MAX);
	}
	history_free(d->history);
	clocks_free(d->clocks);
	waits_free(d->waits);
	captures_release(&d->captures);
	pipeline_free(d->pipeline);
	processes_release(&d->processes);
	cgroups_release(&d->cgroups);
	agent_host_free(d->agent_host);
	perf_maps_free(d->perf_maps);
	kernel_symbols_free(d->kernel_symbols);
	binaries_free(d->binaries);
	sd_event_source_disable_unref(d->ring_source);
	sd_event_source_disable_unref(d->round_source);
	sd_event_source_disable_unref(d->tick_source);
	sideband_free(d->sideband);
	sampler_free(d->sampler);
	workers_free(d->workers);
	config_free(d->config);
	free(d);
}
