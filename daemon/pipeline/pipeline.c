/* pipeline.c - takes records from the ring, in order with the side band, to finished samples. */
#include "daemon/pipeline/pipeline.h"

#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "daemon/agents/agent.h"
#include "daemon/index/kernel_symbols.h"
#include "daemon/index/perf_map.h"
#include "daemon/pipeline/finish.h"
#include "daemon/pipeline/stacks_ahead.h"
#include "daemon/pipeline/waiting.h"
#include "daemon/process/cgroups.h"
#include "daemon/process/mirror.h"
#include "daemon/process/processes.h"
#include "daemon/process/rescan.h"
#include "daemon/sampler/rule_pager.h"
#include "daemon/sampler/sampler.h"
#include "daemon/sampler/sideband.h"

#define LONGEST_ROUND_NS (100 * NS_PER_MS)
#define LONGEST_WAIT_NS (30 * NS_PER_S)

struct pipeline {
	struct pipeline_parts parts;
	struct sampler *sampler;
	struct rule_pager *pager;
	struct waiting_room waiting;
	struct stacks_ahead stacks_ahead;
	struct pipeline_counters counters;
	uint64_t round_ns; /* When this round of work began. */
	struct user_stack stack;
	size_t scratch_count;
	struct buffer pages[]; /* For each scratch, the pages of the snapshot that is arriving. */
};

int pipeline_new(const struct pipeline_parts *parts, struct pipeline **ret)
{
	size_t scratch_count = sampler_scratch_count(parts->processes->sampler);
	CLEANUP(pipeline_freep)
	struct pipeline *p = calloc(1, sizeof(*p) + scratch_count * sizeof(p->pages[0]));

	if (!p)
		return -ENOMEM;
	p->parts = *parts;
	p->sampler = parts->processes->sampler;
	p->scratch_count = scratch_count;
	waiting_room_init(&p->waiting);

	int r = rule_pager_new(p->sampler, &p->pager);
	if (r < 0)
		return r;
	*ret = MOVE_PTR(p);
	return 0;
}

void pipeline_free(struct pipeline *p)
{
	if (!p)
		return;
	waiting_room_release(&p->waiting);
	stacks_ahead_release(&p->stacks_ahead);
	rule_pager_free(p->pager);
	for (size_t i = 0; i < p->scratch_count; i++)
		buffer_release(&p->pages[i]);
	free(p);
}

static void settle_verdict(struct waiting_sample *w, enum agent_verdict verdict)
{
	struct agent *agent = w->sample.process->agent;

	if (agent)
		agent_count_verdict(agent, verdict);
	w->answer_state = agent && verdict == AGENT_VERDICT_SENT ? ANSWER_AWAITED : ANSWER_SETTLED;
}

/* Returns true if it has filled answer, which lasts until the next search. */
static bool seek_answer(struct pipeline *p, struct waiting_sample *w, bool may_wait,
                        struct agent_answer *answer)
{
	const struct sample_record *r = w->sample.record;
	const struct process *process = w->sample.process;

	may_wait = may_wait && process->is_current;
	if (w->answer_state == ANSWER_NEEDS_VERDICT &&
	    (!may_wait || p->round_ns > r->time_ns + AGENT_ANSWER_TIMEOUT_NS))
		settle_verdict(w, AGENT_VERDICT_IN_KERNEL);
	if (w->answer_state != ANSWER_AWAITED)
		return false;

	enum agent_search search = agent_find_answer(process->agent, &r->tick, r->time_ns,
	                                             may_wait ? p->round_ns : UINT64_MAX, answer);
	if (search != AGENT_NOT_YET)
		w->answer_state = ANSWER_SETTLED;
	return search == AGENT_FOUND;
}

static bool names_are_ready(struct pipeline *p, struct sample *sample)
{
	struct perf_map *perf_map = sample->process->perf_map;
	int version = perf_map ? perf_map_version(perf_map, sample->record->time_ns) : 0;

	sample->perf_map_version = (uint32_t)version;
	return version >= 0 && (sample->record->kernel_frames == 0 ||
	                        kernel_symbols_ready(p->parts.kernel_symbols));
}

/* What BPF could not do for this sample, it can for the next. */
static void teach_sampler(const struct sample *sample)
{
	const struct sample_record *r = sample->record;

	if (!(r->flags & SAMPLE_KNOWN_PROCESS))
		mirror_update(sample->process, r->flags & SAMPLE_IN_EXECVE ? 0 : r->time_ns);
	else if (sample->resume)
		mirror_update(sample->process, 0);
}

/* Returns false if the sample has to wait. */
static bool try_to_deliver(struct pipeline *p, const struct waiting_sample *w, bool may_wait)
{
	struct sample sample = w->sample;
	struct process *process = sample.process;

	if (w->answer_state != ANSWER_SETTLED)
		return false;
	/* The labels of the whole process are in the block that is being opened. */
	if (may_wait && process->agent_job && !process->agent)
		return false;
	if (!w->has_space) {
		if (may_wait && sample.record->end != UNWIND_END_NO_USER_STACK &&
		    process->space_is_unknown && rescan_process(process))
			return false;
		sample.space = process->space;
	}

	if (finish_stack(&sample, p->pager, may_wait, &p->stack) < 0)
		return false;
	teach_sampler(&sample);
	if (!names_are_ready(p, &sample) && may_wait)
		return false;

	/* mremap moves code without a record. */
	if (p->stack.end == UNWIND_END_UNKNOWN_CODE &&
	    !address_space_find(process->space, p->stack.pc[0]))
		process->space_is_unknown = true;

	sample.stack = &p->stack;
	p->counters.samples++;
	p->counters.ends[p->stack.end]++;
	p->parts.deliver(&sample, p->parts.userdata);
	return true;
}

static void retry_queue(struct pipeline *p, struct waiting_samples *queue, uint64_t deadline_ns)
{
	struct agent_answer answer;
	struct waiting_sample *w;

	/* Answers do not keep, so they are fetched even for samples far back in the queue. */
	if (queue->process->agent)
		STAILQ_FOREACH(w, &queue->samples, next)
			if (seek_answer(p, w, w->sample.record->time_ns > deadline_ns, &answer))
				waiting_keep_answer(&p->waiting, w, &answer);

	do
		w = STAILQ_FIRST(&queue->samples);
	while (try_to_deliver(p, w, w->sample.record->time_ns > deadline_ns) &&
	       waiting_pop(&p->waiting, queue));
}

void pipeline_retry(struct pipeline *p, uint64_t deadline_ns)
{
	p->round_ns = monotonic_ns();
	if (p->round_ns > LONGEST_WAIT_NS)
		deadline_ns = MAX(deadline_ns, p->round_ns - LONGEST_WAIT_NS);

	for (struct waiting_samples *queue = TAILQ_FIRST(&p->waiting.queues), *next; queue;
	     queue = next) {
		next = TAILQ_NEXT(queue, next);
		retry_queue(p, queue, deadline_ns);
	}
}

/* The queue that began first is the likeliest to be stuck. */
static void make_room(struct pipeline *p)
{
	while (p->waiting.bytes > p->parts.max_waiting_bytes) {
		struct waiting_samples *queue = TAILQ_FIRST(&p->waiting.queues);
		struct waiting_sample *w = STAILQ_FIRST(&queue->samples);
		struct agent_answer answer;

		if (seek_answer(p, w, false, &answer))
			waiting_keep_answer(&p->waiting, w, &answer);
		try_to_deliver(p, w, false);
		waiting_pop(&p->waiting, queue);
	}
}

static void apply_events(struct pipeline *p, uint64_t until_ns)
{
	struct sideband_event event;

	while (sideband_next(p->parts.sideband, until_ns, &event)) {
		if (event.type == SIDEBAND_KERNEL_CODE)
			kernel_symbols_add(p->parts.kernel_symbols, event.start, event.end,
			                   event.symbol);
		else if (event.type != SIDEBAND_IGNORED)
			processes_apply(p->parts.processes, &event);
	}
}

static bool admit(struct pipeline *p, const struct sample *sample)
{
	const struct sample_record *r = sample->record;

	if (!(r->flags & SAMPLE_UNJUDGED))
		return true;
	if (!cgroups_contain(p->parts.cgroups, r->cgroup_id)) {
		p->counters.unknown_cgroup++;
		return false;
	}

	struct admission_key key = { .cgroup_id = r->cgroup_id };
	bool admitted = !p->parts.is_excluded(sample, p->parts.userdata);

	memcpy(key.process_name, r->process_name, COMM_BYTES);
	sampler_judge(p->sampler, &key, admitted);
	return admitted;
}

static void take_pages(struct pipeline *p, struct sample *sample)
{
	struct buffer *pages = &p->pages[sample->record->scratch % p->scratch_count];
	size_t count = MOVE_VALUE(pages->len, 0) / sizeof(*sample->pages);

	sample->pages = (const void *)pages->data;
	if (sample->resume && count > 0 && sample->pages[0].time_ns == sample->record->time_ns)
		sample->page_count = count;
}

static void handle_sample(struct pipeline *p, const struct sample *parsed, size_t len)
{
	struct waiting_sample w = { .sample = *parsed, .answer_state = ANSWER_NEEDS_VERDICT };
	const struct sample_record *r = parsed->record;
	struct sample *sample = &w.sample;
	struct agent_answer answer;

	apply_events(p, r->time_ns);
	if (!admit(p, sample))
		return;

	struct process *process = sample->process = processes_identify(p->parts.processes, r);
	if (!process) {
		p->counters.out_of_memory++;
		return;
	}
	sample->space = process->space;
	w.has_space = !process->space_is_unknown;

	if (!p->parts.is_wanted(sample, p->parts.userdata)) {
		teach_sampler(sample);
		return;
	}
	if (!(r->flags & SAMPLE_SIGNAL_AT_EXIT) || !process->agent)
		settle_verdict(&w, r->tick.verdict);
	/* However old the sample is, its verdict may be further on in the ring. */
	if (w.answer_state != ANSWER_NEEDS_VERDICT && seek_answer(p, &w, true, &answer))
		sample->answer = &answer;
	if (!process->waiting && try_to_deliver(p, &w, true))
		return;

	if (w.has_space)
		finish_open_files_early(sample);
	/* Its agent should not have to wait for an index before it is signalled. */
	if (!(r->flags & SAMPLE_KNOWN_PROCESS) && process->agent)
		teach_sampler(sample);
	if (waiting_add(&p->waiting, &w, len) < 0)
		p->counters.out_of_memory++;
	make_room(p);
}

static void on_sample(struct pipeline *p, const struct sample_record *r, size_t len)
{
	struct sample sample = { 0 };

	if (!sample_parse(&sample, r, len))
		return;
	take_pages(p, &sample);
	if (r->role == ROLE_STACK_AHEAD)
		stacks_ahead_keep(&p->stacks_ahead, &sample, len);
	else
		handle_sample(p, &sample, len);
}

static void on_wait_end(struct pipeline *p, const struct wait_end_record *end)
{
	CLEANUP(freep) struct stack_ahead *kept = stacks_ahead_take(&p->stacks_ahead, end);

	if (end->times.blocked_weight_ns == 0 && end->times.runnable_weight_ns == 0)
		return;
	if (kept)
		handle_sample(p, &kept->sample, kept->record_len);
	else
		p->counters.stackless_waits++;
}

static void on_stack_page(struct pipeline *p, const struct stack_page_record *page)
{
	struct buffer *pages = &p->pages[page->scratch % p->scratch_count];

	/* Pages whose sample found the ring full are left over. */
	if (pages->len > 0 &&
	    ((const struct stack_page_record *)pages->data)->time_ns != page->time_ns)
		pages->len = 0;
	pages->failed = false;
	buffer_append(pages, page, sizeof(*page));
}

static void on_cgroup(struct pipeline *p, const struct cgroup_record *record)
{
	if (p->parts.cgroups->by_id.count >= CGROUPS_MAX) {
		cgroups_release(p->parts.cgroups);
		sampler_forget_cgroups(p->sampler);
	}
	cgroups_add(p->parts.cgroups, record);
}

static void on_verdict(struct pipeline *p, const struct verdict_record *record)
{
	const struct process *process = processes_find(p->parts.processes, record->pid);
	struct waiting_sample *w;

	if (!process || !process->waiting)
		return;
	STAILQ_FOREACH(w, &process->waiting->samples, next)
		if (w->answer_state == ANSWER_NEEDS_VERDICT && w->sample.record->tid == record->tid)
			settle_verdict(w, record->verdict);
}

static bool on_record(const void *record, size_t len, void *userdata)
{
	struct pipeline *p = userdata;
	const struct sample_record *sample = record;

	switch (*(const uint8_t *)record) {
	case RECORD_SAMPLE:
		on_sample(p, sample, len);
		/* Under a flood the ring never empties, and the event loop must get its turn. */
		return sample->time_ns < p->round_ns + LONGEST_ROUND_NS;
	case RECORD_STACK_PAGE:
		on_stack_page(p, record);
		break;
	case RECORD_CGROUP:
		on_cgroup(p, record);
		break;
	case RECORD_WAIT_END:
		on_wait_end(p, record);
		break;
	case RECORD_VERDICT:
		on_verdict(p, record);
		break;
	default:
		break;
	}
	return true;
}

void pipeline_drain(struct pipeline *p)
{
	p->round_ns = monotonic_ns();
	sampler_drain(p->sampler, on_record, p);
	apply_events(p, p->round_ns);
}

bool pipeline_is_settled(const struct pipeline *p, uint64_t time_ns,
                         bool (*matters)(const struct sample *, void *), void *userdata)
{
	const struct waiting_samples *queue;
	const struct waiting_sample *w;

	TAILQ_FOREACH(queue, &p->waiting.queues, next)
		STAILQ_FOREACH(w, &queue->samples, next)
			if (w->sample.record->time_ns <= time_ns && matters(&w->sample, userdata))
				return false;
	return true;
}

void pipeline_trim(struct pipeline *p)
{
	for (size_t i = 0; i < p->scratch_count; i++)
		if (p->pages[i].len == 0)
			buffer_release(&p->pages[i]);
}

const struct pipeline_counters *pipeline_counters(const struct pipeline *p)
{
	return &p->counters;
}
