/* tally.c - counts the samples of each block that lie in a query's range into a profile. */
#include "cli/query/tally.h"

#include <errno.h>

#include "base/clock.h"
#include "base/human.h"
#include "base/interner.h"
#include "cli/query/placer.h"

/* A wait of days at a tiny interval comes only from a forged file, and --nobatch would never
 * finish writing it. */
#define WAIT_SAMPLES_MAX (UINT64_C(1) << 24)

#define TICKS_AT_ONCE 64

struct tally {
	const struct query *query;
	struct scan_sink sink;
	struct profile *profile;
	struct selection *selection;
	struct placer *placer;
	struct interner busy_threads; /* Pairs of pid and tid. */

	bool has_origin;
	enum recording_event event;

	/* The selected samples of one block, for the sink. */
	struct recording_sample *kept;
	size_t kept_count;
	size_t kept_capacity;

	/* How far samples got before they were refused. */
	struct profile_range available;
	bool saw_in_range;
	bool saw_event;
	bool saw_busy;
};

/* What is the same for all samples of a block. Times are monotonic. */
struct window {
	uint64_t begin_ns;
	uint64_t end_ns;
	int64_t wall_offset_ns;
	uint32_t kinds; /* A bit for each enum sample_kind that is wanted. */
	uint64_t period_ns;
};

int tally_new(const struct query *q, const struct scan_sink *sink, struct profile *p,
              struct tally **ret)
{
	struct tally *t = malloc(sizeof(*t));

	if (!t)
		return -ENOMEM;
	*t = (struct tally){ .query = q, .sink = *sink, .profile = p };

	int r = interner_init(&t->busy_threads, 2 * sizeof(uint32_t), 2 * sizeof(uint32_t));
	if (r == 0)
		r = selection_new(q, &t->selection);
	if (r == 0)
		r = placer_new(q, t->selection, p, sink->addresses, &t->placer);
	if (r < 0) {
		tally_free(t);
		return r;
	}
	*ret = t;
	return 0;
}

void tally_free(struct tally *t)
{
	if (!t)
		return;
	placer_free(t->placer);
	selection_free(t->selection);
	interner_release(&t->busy_threads);
	free(t->kept);
	free(t);
}

/* Adds an offset of either sign to a time, stopping at 0. */
static uint64_t shift(uint64_t ns, int64_t offset_ns)
{
	return offset_ns < 0 && ns < (uint64_t)-offset_ns ? 0 : ns + (uint64_t)offset_ns;
}

static uint32_t wanted_kinds(const struct tally *t, const struct recording_header *header)
{
	const uint32_t cpu = 1U << SAMPLE_CPU;
	const uint32_t running = 1U << SAMPLE_WALL_RUNNING;
	const uint32_t wall = running | 1U << SAMPLE_WALL_RUNNABLE | 1U << SAMPLE_WALL_BLOCKED;

	if (t->sink.all_kinds && t->query->event == QUERY_EVENT_RECORDED)
		return cpu | wall;
	if (t->event == RECORDING_WALL)
		return wall;
	/* Beside CPU ticks, the running samples of a wall capture would count the time twice. */
	return header->event == RECORDING_WALL ? cpu | running : cpu;
}

static struct window window_of(const struct tally *t, const struct recording_block *block)
{
	const struct query *q = t->query;
	int64_t offset = block->interval.wall_offset_ns;

	return (struct window){
		.begin_ns = q->since_ns ? shift(q->since_ns, -offset) : 0,
		.end_ns = q->until_ns ? shift(q->until_ns, -offset) : UINT64_MAX,
		.wall_offset_ns = offset,
		.kinds = wanted_kinds(t, &block->segment->header),
		.period_ns = block->segment->header.period_ns,
	};
}

/* Cuts a wait to the window. One that stands for others, as its greater weight shows, is taken or
 * left whole like a tick. False if nothing is left. */
static bool clip(const struct window *w, struct recording_sample *s)
{
	uint64_t end_ns = s->time_ns + s->duration_ns;

	if (s->time_ns >= w->begin_ns && end_ns < w->end_ns)
		return true;
	if (s->duration_ns == 0 || s->duration_ns < s->weight_ns)
		return s->time_ns >= w->begin_ns && s->time_ns < w->end_ns;
	if (end_ns <= w->begin_ns || s->time_ns >= w->end_ns)
		return false;

	s->time_ns = MAX(s->time_ns, w->begin_ns);
	s->duration_ns = MIN(end_ns, w->end_ns) - s->time_ns;
	s->weight_ns = MIN(s->weight_ns, s->duration_ns);
	return true;
}

/* A wait counts the ticks of a steady clock that fall within it. Rounding each one's length
 * instead would make 14 ms sleeps look like 10 ms ones, however many there were. */
static uint64_t count_of(const struct window *w, const struct recording_sample *s)
{
	uint64_t interval_ns = s->interval_ns ? s->interval_ns : w->period_ns;

	if (s->kind < SAMPLE_WALL_RUNNABLE || interval_ns == 0)
		return 1;

	uint64_t ticks = (s->time_ns + s->weight_ns) / interval_ns - s->time_ns / interval_ns;
	return MIN(MAX(ticks, 1), WAIT_SAMPLES_MAX);
}

/* Splits a wait into as many equal events as it counts for, which keeps both totals exact. */
static int emit_unbatched(struct tally *t, const struct profile_event *wait)
{
	struct profile_event event = *wait;
	uint64_t count = wait->value.count;
	int r = 0;

	for (uint64_t i = 0; i < count && r >= 0; i++) {
		event.value = (struct profile_value){ 1, (wait->value.ns + i) / count };
		event.duration_ns = (wait->duration_ns + i) / count;
		event.waker_thread = i + 1 == count ? wait->waker_thread : 0;
		event.waker_node = i + 1 == count ? wait->waker_node : 0;
		r = t->sink.event(t->sink.userdata, t->profile, &event);
		event.wall_ns += event.duration_ns;
		event.monotonic_ns += event.duration_ns;
	}
	return r;
}

static int count_sample(struct tally *t, const struct window *w, const struct recording_sample *s)
{
	struct profile_event event;

	if (!placer_place(t->placer, s, &event))
		return 0;
	event.value = (struct profile_value){ count_of(w, s), s->weight_ns };
	profile_add_value(t->profile, event.node, event.value);

	if (t->sink.block)
		t->kept[t->kept_count++] = *s;
	if (!t->sink.event || (t->sink.wall_only && s->kind == SAMPLE_CPU))
		return 0;
	event.monotonic_ns = s->time_ns;
	event.wall_ns = shift(s->time_ns, w->wall_offset_ns);
	event.duration_ns = s->duration_ns;
	if (t->query->nobatch && event.value.count > 1)
		return emit_unbatched(t, &event);
	return t->sink.event(t->sink.userdata, t->profile, &event);
}

/* A recording_thread begins with the pid and the tid, which are the key. */
static const void *thread_key(const struct recording_block *block, const struct recording_sample *s)
{
	return &block->segment->threads[s->thread];
}

int tally_survey(struct tally *t, const struct recording_block *block)
{
	const struct window w = window_of(t, block);

	for (size_t i = 0; i < block->sample_count; i++) {
		struct recording_sample sample = block->samples[i];

		if (sample.kind <= SAMPLE_WALL_RUNNING && clip(&w, &sample) &&
		    interner_add(&t->busy_threads, thread_key(block, &sample)) == 0)
			return -ENOMEM;
	}
	return 0;
}

/* Counts the CPU ticks within the window that the samples begin with, and returns how many. Each
 * one's memo and node is likely a cache miss: in loops this short, the processor overlaps them. */
static size_t count_ticks(struct tally *t, const struct window *w,
                          const struct recording_sample *samples, size_t available)
{
	uint32_t nodes[TICKS_AT_ONCE];
	size_t count = 0;

	for (size_t most = MIN(available, TICKS_AT_ONCE); count < most; count++) {
		const struct recording_sample *s = &samples[count];

		if (s->kind != SAMPLE_CPU || s->duration_ns != 0 || s->time_ns < w->begin_ns ||
		    s->time_ns >= w->end_ns)
			break;
	}
	if (count == 0)
		return 0;

	t->saw_in_range = t->saw_event = t->saw_busy = true;
	placer_place_ticks(t->placer, samples, count, nodes);
	for (size_t i = 0; i < count; i++)
		if (nodes[i] != 0)
			profile_add_value(t->profile, nodes[i],
			                  (struct profile_value){ 1, samples[i].weight_ns });
	return count;
}

static int take_sample(struct tally *t, const struct window *w, const struct recording_block *block,
                       struct recording_sample sample)
{
	if (!clip(w, &sample))
		return 0;
	t->saw_in_range = true;
	if (sample.kind > SAMPLE_WALL_BLOCKED || !(w->kinds & 1U << sample.kind))
		return 0;
	t->saw_event = true;
	if (t->query->hide_idle && !interner_find(&t->busy_threads, thread_key(block, &sample)))
		return 0;
	t->saw_busy = true;
	return count_sample(t, w, &sample);
}

static int count_samples(struct tally *t, const struct window *w,
                         const struct recording_block *block)
{
	bool only_sums = (!t->sink.event || t->sink.wall_only) && !t->sink.block &&
	                 !t->query->hide_idle && (w->kinds & 1U << SAMPLE_CPU);
	int r = 0;

	t->kept_count = 0;
	if (t->sink.block && !ARRAY_RESERVE(t->kept, t->kept_capacity, block->sample_count))
		return -ENOMEM;

	for (size_t i = 0; i < block->sample_count && r >= 0;) {
		size_t ticks =
			only_sums ? count_ticks(t, w, block->samples + i, block->sample_count - i)
				  : 0;

		i += ticks;
		if (ticks == 0)
			r = take_sample(t, w, block, block->samples[i++]);
	}
	return MIN(r, 0);
}

/* Until a sample is selected the origin follows the input, so it ends as that of the first. */
static void follow_origin(struct tally *t, const struct recording_block *block)
{
	struct recording_header origin = block->segment->header;
	enum query_event asked = t->query->event;

	if (!t->has_origin && asked == QUERY_EVENT_RECORDED)
		t->event = origin.event;
	else if (!t->has_origin)
		t->event = asked == QUERY_EVENT_WALL ? RECORDING_WALL : RECORDING_CPU;
	t->has_origin = true;

	/* In the history, wall samples bring their own interval. */
	for (size_t i = 0; t->event == RECORDING_WALL && i < block->sample_count; i++)
		if (block->samples[i].interval_ns != 0)
			origin.period_ns = block->samples[i].interval_ns;
	origin.event = t->event;
	profile_set_origin(t->profile, &origin);
}

void tally_note_available(struct tally *t, struct profile_range range)
{
	if (t->available.end_ns == 0 || range.begin_ns < t->available.begin_ns)
		t->available.begin_ns = range.begin_ns;
	t->available.end_ns = MAX(t->available.end_ns, range.end_ns);
}

static struct profile_range wall_range(const struct recording_interval *interval)
{
	return (struct profile_range){ shift(interval->begin_ns, interval->wall_offset_ns),
		                       shift(interval->end_ns, interval->wall_offset_ns) };
}

int tally_block(struct tally *t, const struct recording_block *block)
{
	struct recording_block cut = *block;

	if (profile_summary(t->profile)->total.count == 0)
		follow_origin(t, block);
	tally_note_available(t, wall_range(&block->interval));

	const struct window w = window_of(t, block);
	int r = placer_begin_block(t->placer, block);
	if (r == 0)
		r = count_samples(t, &w, block);
	if (r < 0)
		return r;

	cut.samples = t->kept;
	cut.sample_count = t->kept_count;
	cut.interval.begin_ns = MAX(block->interval.begin_ns, w.begin_ns);
	cut.interval.end_ns = MIN(block->interval.end_ns, w.end_ns);
	if (cut.interval.begin_ns <= cut.interval.end_ns) {
		profile_add_covered(t->profile, wall_range(&cut.interval));
		for (size_t i = 0; i < block->loss_count; i++)
			profile_add_loss(t->profile,
			                 recording_string(block->segment, block->losses[i].name),
			                 block->losses[i].count);
	} else if (cut.sample_count > 0) {
		/* A wait that began within the range was stored after it. */
		cut.interval.begin_ns = cut.interval.end_ns;
		cut.loss_count = 0;
	} else {
		return 0;
	}
	return t->sink.block ? t->sink.block(t->sink.userdata, &cut) : 0;
}

static struct human time_text(uint64_t wall_ns)
{
	return human_time((time_t)(wall_ns / NS_PER_S));
}

static void describe_range(uint64_t begin_ns, uint64_t end_ns, struct buffer *out)
{
	if (begin_ns != 0)
		buffer_printf(out, " %s %s", end_ns ? "from" : "since", time_text(begin_ns).text);
	if (end_ns != 0)
		buffer_printf(out, " %s %s", begin_ns ? "to" : "before", time_text(end_ns).text);
}

void tally_explain(const struct tally *t, struct buffer *out)
{
	const struct profile_summary *summary = profile_summary(t->profile);

	if (t->saw_busy) {
		selection_explain(t->selection, out);
	} else if (t->saw_event) {
		buffer_printf(out, "Every thread was idle. Leave out --hide-idle to see them.");
	} else if (t->saw_in_range && t->event == RECORDING_WALL) {
		buffer_printf(out, "There are CPU samples but no wall-clock ones. Those come from "
		                   "'profctl record -e wall', or an agent with event=wall.");
	} else if (t->saw_in_range) {
		buffer_printf(out, "There are wall-clock samples but no CPU ones. Try -e wall.");
	} else if (summary->covered_count > 0) {
		buffer_printf(out, "Recording was on");
		describe_range(summary->range.begin_ns, summary->range.end_ns, out);
		buffer_printf(out,
		              ", but no sample was taken: nothing that it watched ran for long "
		              "enough.");
	} else if (t->available.end_ns != 0) {
		buffer_printf(out, "Nothing was recorded");
		describe_range(t->query->since_ns, t->query->until_ns, out);
		buffer_printf(out, ". There is data");
		describe_range(t->available.begin_ns, t->available.end_ns, out);
		buffer_printf(out, ": choose a range with --since and --until.");
	} else {
		buffer_printf(out, "Nothing has been recorded.");
	}
}
