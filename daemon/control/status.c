/* status.c - describes the running daemon. */
#include "daemon/control/status.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/io.h"
#include "daemon/agents/agent.h"
#include "daemon/capture/history.h"
#include "daemon/config.h"
#include "daemon/daemon.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sampler/sampler.h"
#include "daemon/sampler/sideband.h"
#include "daemon/sampler/waits.h"
#include "daemon/workers/workers.h"

static void put(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)count));
}

static json_t *put_object(json_t *object, const char *name)
{
	json_object_set_new(object, name, json_object());
	return json_object_get(object, name);
}

static uint64_t resident_bytes(void)
{
	CLEANUP(buffer_release) struct buffer statm = { 0 };

	if (read_file_at(AT_FDCWD, "/proc/self/statm", 256, &statm) < 0)
		return 0;

	const char *second = strchr((const char *)statm.data, ' ');
	return second ? strtoul(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

static uint64_t user_stacks(const struct pipeline_counters *pipeline)
{
	return pipeline->samples - pipeline->ends[UNWIND_END_NO_USER_STACK];
}

static void put_samples(json_t *status, const struct daemon *d,
                        const struct sampler_counters *sampler)
{
	const struct pipeline_counters *pipeline = pipeline_counters(d->pipeline);
	json_t *truncated = put_object(status, "truncated"), *lost = put_object(status, "lost");

	put(status, "samples", pipeline->samples);
	put(status, "user_stacks", user_stacks(pipeline));
	put(status, "whole_stacks", pipeline->ends[UNWIND_END_ROOT]);
	put(status, "ticks", sampler->ticks);
	put(status, "snapshots", sampler->snapshots);
	put(status, "excluded", sampler->excluded);
	for (enum unwind_end end = 0; end < UNWIND_ENDS; end++)
		if (truncation_reason(end) && pipeline->ends[end])
			put(truncated, truncation_reason(end), pipeline->ends[end]);

	put(lost, "ring_full", sampler->ring_full[CLOCK_HISTORY] + sampler->ring_full[CLOCK_FAST]);
	put(lost, "out_of_memory", pipeline->out_of_memory);
	put(lost, "unknown_cgroup", pipeline->unknown_cgroup);
	put(lost, "untracked_waits",
	    sampler->untracked_waits + waits_refused_targets(d->waits) + pipeline->stackless_waits);
	put(lost, "slow_reader", d->captures.environment.losses.slow_reader);
	put(lost, "store_write", d->captures.environment.losses.store_write);
	put(lost, "process_events", d->processes.lost_events);
	put(lost, "refused_agents", d->processes.refused_agents);
}

static void put_costs(json_t *status, const struct daemon *d,
                      const struct sampler_counters *sampler)
{
	struct store_status kept =
		d->history ? history_store_status(d->history) : (struct store_status){ 0 };
	json_t *cpu = put_object(status, "cpu"), *memory = put_object(status, "memory"),
	       *store = put_object(status, "store");

	put(cpu, "daemon_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	put(cpu, "children_ns", workers_cpu_ns(d->workers));
	put(cpu, "bpf_ns", sampler->busy_ns);
	put(memory, "rss_bytes", resident_bytes());
	put(memory, "bpf_bytes", sampler_map_bytes(d->sampler));
	put(store, "bytes", kept.bytes);
	put(store, "segments", kept.segments);
	put(store, "oldest", kept.oldest_wall_ns / NS_PER_S);
	put(store, "newest", kept.newest_wall_ns / NS_PER_S);
}

json_t *status_to_json(const struct daemon *d)
{
	struct sampler_counters sampler = sampler_counters(d->sampler);
	json_t *status = json_pack("{ss}", "version", PROFD_VERSION);

	put(status, "frequency", d->history ? history_frequency_hz(d->history) : 0);
	put(status, "configured_frequency", d->config->frequency_hz);
	put(status, "cpus", sideband_online_cpus(d->sideband));
	put(status, "processes", d->processes.by_pid.count);
	put(status, "agents", d->processes.with_agent.count);
	put(status, "captures", captures_recording_count(&d->captures));
	put(status, "uptime_ns", monotonic_ns() - d->start_ns);
	put_samples(status, d, &sampler);
	put_costs(status, d, &sampler);
	return status;
}

json_t *agents_to_json(const struct daemon *d, const struct requester *who)
{
	json_t *list = json_array();
	const struct process *p;

	MAP_FOREACH(p, &d->processes.with_agent)
		if (who->is_privileged || p->agent_uid == who->uid)
			json_array_append_new(list, agent_to_json(p->agent, p->pid, p->comm));
	return json_pack("{so}", "agents", list);
}

void status_notify(const struct daemon *d)
{
	const struct pipeline_counters *pipeline = pipeline_counters(d->pipeline);
	uint64_t stacks = user_stacks(pipeline);
	uint32_t hz = history_frequency_hz(d->history);

	sd_notifyf(0,
	           "STATUS=Sampling %u CPUs at %u Hz%s; %" PRIu64
	           " samples, %.1f%% of stacks whole; %.1f MiB of history",
	           sideband_online_cpus(d->sideband), hz,
	           hz < d->config->frequency_hz ? " (lowered to keep to max_cpu_percent)" : "",
	           pipeline->samples,
	           stacks ? 100.0 * (double)pipeline->ends[UNWIND_END_ROOT] / (double)stacks
	                  : 100.0,
	           (double)history_store_status(d->history).bytes / (1 << 20));
}
