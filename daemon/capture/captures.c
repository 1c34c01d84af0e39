/* captures.c - the set of running captures, and the clocks that they need between them. */
#include "daemon/capture/captures.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "daemon/agents/agent.h"
#include "daemon/config.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/process/enrolment.h"
#include "daemon/process/mirror.h"
#include "daemon/sampler/clocks.h"
#include "daemon/sampler/sampler.h"
#include "daemon/sampler/waits.h"

void captures_release(struct captures *all)
{
	for (size_t i = 0; i < CAPTURES_MAX; i++)
		capture_free(MOVE_PTR(all->slots[i]));
}

/* What slot i asks for, if it holds a recording that is still sampling. */
static const struct control_record *recording_in(const struct captures *all, size_t i)
{
	const struct capture *c = all->slots[i];

	return c && !capture_spec(c)->is_history && !capture_is_stopped(c)
	               ? &capture_spec(c)->record
	               : NULL;
}

size_t captures_recording_count(const struct captures *all)
{
	size_t count = 0;

	for (size_t i = 0; i < CAPTURES_MAX; i++)
		count += all->slots[i] && !capture_spec(all->slots[i])->is_history;
	return count;
}

/* A stopped capture counts too: the forks that it saw may not have been drained yet. */
uint32_t captures_followers_of_child(const struct captures *all, uint32_t parent_pid)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < CAPTURES_MAX; i++) {
		const struct capture_spec *spec =
			all->slots[i] ? capture_spec(all->slots[i]) : NULL;

		if (spec && spec->record.target.kind == TARGET_CHILDREN &&
		    (uint32_t)spec->requester.pid == parent_pid)
			bits |= 1U << i;
	}
	return bits;
}

uint64_t captures_wanted_period_ns(const struct captures *all, const struct process *p)
{
	uint64_t period_ns = 0;

	for (size_t i = 0; i < CAPTURES_MAX; i++) {
		const struct control_record *record = recording_in(all, i);

		if (record && capture_selects(all->slots[i], p))
			period_ns = shorter_period(period_ns, record->period_ns);
	}
	return period_ns;
}

uint64_t captures_wanted_wait_period_ns(const struct captures *all, const struct process *p)
{
	uint64_t period_ns = 0;

	for (size_t i = 0; i < CAPTURES_MAX && all->follows_waits; i++)
		if (all->slots[i])
			period_ns =
				shorter_period(period_ns, capture_wait_period_ns(all->slots[i], p));
	return period_ns;
}

/* A stopped capture still needs its last sweep. */
static int adjust_waits(struct captures *all, bool agents_ask)
{
	bool wanted = agents_ask;

	for (size_t i = 0; i < CAPTURES_MAX; i++)
		wanted |= all->slots[i] &&
		          capture_spec(all->slots[i])->record.event == CONTROL_EVENT_WALL;
	if (wanted == all->follows_waits)
		return 0;

	int r = waits_enable(all->processes->waits, wanted);
	all->follows_waits = wanted && r == 0;
	mirror_refresh_all(all->processes);
	return r;
}

static bool has_history(const struct captures *all)
{
	for (size_t i = 0; i < CAPTURES_MAX; i++)
		if (all->slots[i] && capture_spec(all->slots[i])->is_history)
			return true;
	return false;
}

int captures_adjust(struct captures *all)
{
	struct sampler *sampler = all->processes->sampler;
	bool keeps_history = has_history(all), hook_syscalls = false, agents_want_waits = false;
	uint64_t period_ns = 0;
	struct process *p;

	for (size_t i = 0; i < CAPTURES_MAX; i++)
		if (recording_in(all, i))
			period_ns = shorter_period(period_ns, recording_in(all, i)->period_ns);
	sampler_set_unknown_period(sampler, period_ns);

	MAP_FOREACH(p, &all->processes->with_agent) {
		agents_want_waits |= keeps_history && enrolment_wants_wall(p);
		if (keeps_history)
			period_ns = shorter_period(period_ns, enrolment_interval_ns(p));
		if ((agent_settings(p->agent)->registration.flags & AGENT_WANTS_SIGNALS) &&
		    (all->environment.config->agents.syscall_frames ||
		     captures_wanted_period_ns(all, p)))
			hook_syscalls = true;
	}

	clocks_follow_faults(all->clocks, hook_syscalls);
	int r = sampler_set_syscall_hook(sampler, hook_syscalls);
	if (r < 0)
		log_debug("Samples inside system calls get no runtime frames: %s.", strerror(-r));
	all->fast_period_ns = period_ns;
	r = adjust_waits(all, agents_want_waits);
	return r < 0 ? r : clocks_set_period(all->clocks, CLOCK_FAST, period_ns);
}

static size_t slot_of(const struct captures *all, const struct capture *c)
{
	size_t i = 0;

	while (i < CAPTURES_MAX && all->slots[i] != c)
		i++;
	return i;
}

int captures_start(struct captures *all, const struct capture_spec *spec, struct capture **ret)
{
	const struct target_ids *roots = &spec->record.target.pids;
	size_t slot = slot_of(all, NULL);

	if (slot == CAPTURES_MAX)
		return -EBUSY;

	captures_count_losses(all);
	int r = capture_new(spec, 1U << slot, &all->environment, &all->slots[slot]);
	if (r < 0)
		return r;

	for (size_t i = 0; i < roots->count; i++)
		processes_follow_tree(all->processes, roots->items[i], 1U << slot);
	/* A command inherits from the client that its waits are followed. */
	if (spec->record.target.kind == TARGET_CHILDREN &&
	    !processes_find(all->processes, (uint32_t)spec->requester.pid))
		processes_add_unknown(all->processes, (uint32_t)spec->requester.pid);
	r = captures_adjust(all);
	/* Loading the programs for waits takes a while, in which nothing was recorded. */
	capture_begin(all->slots[slot]);
	mirror_refresh_all(all->processes);
	if (r < 0) {
		captures_remove(all, all->slots[slot]);
		return r;
	}
	*ret = all->slots[slot];
	return 0;
}

void captures_stop(struct captures *all, struct capture *c)
{
	if (capture_is_stopped(c))
		return;
	capture_stop(c);
	captures_adjust(all);
	mirror_refresh_all(all->processes);
}

void captures_remove(struct captures *all, struct capture *c)
{
	captures_stop(all, c);
	for (size_t i = 0; i < CAPTURES_MAX; i++) {
		if (all->slots[i] != c)
			continue;
		processes_unfollow(all->processes, 1U << i);
		all->slots[i] = NULL;
	}
	capture_free(c);
	if (all->follows_waits) {
		captures_adjust(all);
		mirror_refresh_all(all->processes);
	}
}

bool captures_want(const struct captures *all, const struct sample *sample)
{
	for (size_t i = 0; i < CAPTURES_MAX; i++)
		if (all->slots[i] && capture_weight_ns(all->slots[i], sample))
			return true;
	return false;
}

void captures_deliver(struct captures *all, const struct sample *sample)
{
	for (size_t i = 0; i < CAPTURES_MAX; i++) {
		uint64_t weight_ns = all->slots[i] ? capture_weight_ns(all->slots[i], sample) : 0;

		if (weight_ns)
			capture_add(all->slots[i], sample, weight_ns);
	}
}

void captures_count_losses(struct captures *all)
{
	struct sampler_counters sampler = sampler_counters(all->processes->sampler);
	const struct early_losses now = {
		.ring_full = { sampler.ring_full[CLOCK_HISTORY], sampler.ring_full[CLOCK_FAST] },
		.untracked_waits = sampler.untracked_waits + all->pipeline->stackless_waits +
		                   waits_refused_targets(all->processes->waits),
		.out_of_memory = all->pipeline->out_of_memory,
		.unknown_cgroup = all->pipeline->unknown_cgroup,
	};
	const struct early_losses before = MOVE_VALUE(all->passed_on, now);

	for (size_t i = 0; i < CAPTURES_MAX; i++) {
		struct capture *c = all->slots[i];

		if (!c)
			continue;

		enum sample_clock clock = capture_spec(c)->is_history ? CLOCK_HISTORY : CLOCK_FAST;
		capture_count_loss(c, "ring_full", now.ring_full[clock] - before.ring_full[clock]);
		capture_count_loss(c, "untracked_waits",
		                   now.untracked_waits - before.untracked_waits);
		capture_count_loss(c, "out_of_memory", now.out_of_memory - before.out_of_memory);
		capture_count_loss(c, "unknown_cgroup", now.unknown_cgroup - before.unknown_cgroup);
	}
}
