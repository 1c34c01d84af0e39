/* text.c - writes a profile for a terminal: the hottest processes, functions and call paths. */
#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/human.h"
#include "base/interner.h"
#include "cli/formats/format.h"

#define GAPS_SHOWN 5
#define GROUPS_SHOWN 12
#define THREADS_SHOWN 15
#define FUNCTIONS_SHOWN 20
#define CALLERS_SHOWN 15
#define PATHS_SHOWN 3
#define WAKE_UPS_SHOWN 5
#define INNER_FRAMES_SHOWN 10
#define OUTER_FRAMES_SHOWN 4
#define UNNAMED_NOTICE_PERCENT 10

struct thread_time {
	uint64_t ns[SAMPLE_WALL_BLOCKED + 1];
};

struct wake_up {
	uint32_t node;
	uint32_t waker_thread;
	uint32_t waker_node;
	struct profile_value value; /* All before this is the key. */
};

/* What only the events of a wall-clock profile tell. */
struct waits {
	struct thread_time *threads;
	size_t thread_count;
	size_t thread_capacity;
	struct interner wake_ups;
};

/* The ids of the few greatest values that were offered, greatest first. Ids follow the order in
 * which samples were read, so ties go by name. */
struct top_list {
	const struct rendering *rendering;
	int (*compare_names)(const struct rendering *r, uint32_t a, uint32_t b);
	size_t limit;
	size_t count;
	uint32_t ids[FUNCTIONS_SHOWN];
	uint64_t values[FUNCTIONS_SHOWN];
};

static int compare_frames(const struct rendering *r, uint32_t a, uint32_t b)
{
	return strcmp(profile_frame(r->profile, a)->name, profile_frame(r->profile, b)->name);
}

static int compare_paths(const struct rendering *r, uint32_t a, uint32_t b)
{
	int order = 0;

	while (a != b && order == 0) {
		order = compare_frames(r, profile_node(r->profile, a)->frame,
		                       profile_node(r->profile, b)->frame);
		a = profile_node(r->profile, a)->parent;
		b = profile_node(r->profile, b)->parent;
	}
	return order;
}

static int compare_threads(const struct rendering *r, uint32_t a, uint32_t b)
{
	const struct profile_thread *x = profile_thread(r->profile, a);
	const struct profile_thread *y = profile_thread(r->profile, b);
	int order = strcmp(x->thread_name, y->thread_name);

	if (order == 0)
		order = COMPARE(x->tid, y->tid);
	return order != 0 ? order : strcmp(x->host, y->host);
}

static int compare_wake_ups(const struct rendering *r, uint32_t a, uint32_t b)
{
	const struct wake_up *all = ((const struct waits *)r->state)->wake_ups.items;
	int order = compare_paths(r, all[a].node, all[b].node);

	if (order == 0)
		order = compare_threads(r, all[a].waker_thread, all[b].waker_thread);
	return order != 0 ? order : compare_paths(r, all[a].waker_node, all[b].waker_node);
}

static bool outranks(const struct top_list *top, uint32_t id, uint64_t value, size_t i)
{
	if (value != top->values[i])
		return value > top->values[i];
	return top->compare_names(top->rendering, id, top->ids[i]) < 0;
}

static void rank(struct top_list *top, uint32_t id, uint64_t value)
{
	size_t i = top->count;

	if (value == 0 || (i == top->limit && !outranks(top, id, value, i - 1)))
		return;
	if (i == top->limit)
		i--;
	else
		top->count++;
	for (; i > 0 && outranks(top, id, value, i - 1); i--) {
		top->ids[i] = top->ids[i - 1];
		top->values[i] = top->values[i - 1];
	}
	top->ids[i] = id;
	top->values[i] = value;
}

static int note_wake_up(struct waits *waits, const struct profile_event *event)
{
	const uint32_t key[] = { event->node, event->waker_thread, event->waker_node };

	if (!waits->wake_ups.items &&
	    interner_init(&waits->wake_ups, sizeof(struct wake_up), sizeof(key)) < 0)
		return -ENOMEM;

	uint32_t id = interner_add(&waits->wake_ups, key);
	struct wake_up *wake_up = interner_item(&waits->wake_ups, id);
	profile_value_add(&wake_up->value, event->value);
	return id != 0 ? 0 : -ENOMEM;
}

static int note_event(struct rendering *r, const struct profile_event *event)
{
	struct waits *waits = r->state;

	if (!ARRAY_EXTEND(waits->threads, waits->thread_count, waits->thread_capacity,
	                  profile_thread_count(r->profile)))
		return -ENOMEM;
	waits->threads[event->thread].ns[event->kind] += event->value.ns;
	return event->waker_thread != 0 ? note_wake_up(waits, event) : 0;
}

static double percent(const struct rendering *r, struct profile_value value)
{
	return 100.0 * (double)value.ns / (double)MAX(profile_summary(r->profile)->total.ns, 1);
}

static struct human amount(const struct rendering *r, struct profile_value value)
{
	return r->query->total ? human_duration(value.ns) : human_count(value.count);
}

static const char *amount_title(const struct rendering *r)
{
	return r->query->total ? "Time" : "Samples";
}

static struct human time_text(uint64_t wall_ns)
{
	return human_time((time_t)(wall_ns / NS_PER_S));
}

static void print_gaps(FILE *out, const struct profile_summary *s)
{
	for (size_t i = 1; i < s->covered_count && i <= GAPS_SHOWN; i++) {
		uint64_t begin_ns = s->covered[i - 1].end_ns;

		fprintf(out, "Gap:        %s not recorded, from %s\n",
		        human_duration(s->covered[i].begin_ns - begin_ns).text,
		        time_text(begin_ns).text);
	}
	if (s->covered_count > GAPS_SHOWN + 1)
		fprintf(out, "Gap:        %zu more; %s not recorded in all\n",
		        s->covered_count - GAPS_SHOWN - 1,
		        human_duration(s->range.end_ns - s->range.begin_ns - s->covered_ns).text);
}

/* A table of offsets is a newcomer's first sight of most stock programs. */
static void print_unnamed(const struct rendering *r)
{
	const struct profile *p = r->profile;
	struct profile_value unnamed = { 0 };

	for (uint32_t id = 1; id < profile_node_count(p); id++) {
		const struct profile_node *node = profile_node(p, id);
		const struct profile_frame *frame = profile_frame(p, node->frame);

		if (frame->kind == FRAME_NATIVE && (frame->flags & FRAME_UNNAMED))
			profile_value_add(&unnamed, node->self);
	}
	if (percent(r, unnamed) >= UNNAMED_NOTICE_PERCENT)
		fprintf(r->out,
		        "Unnamed:    %.1f%% is in code without symbols; install debug packages or "
		        "set DEBUGINFOD_URLS\n",
		        percent(r, unnamed));
}

static void print_summary(const struct rendering *r)
{
	const struct profile_summary *s = profile_summary(r->profile);
	bool wall = s->event == RECORDING_WALL;

	fprintf(r->out, "%s profile%s%s", wall ? "Wall-clock" : "CPU", *s->host ? " of " : "",
	        s->host);
	if (s->covered_count > 0)
		fprintf(r->out, ", %s to %s (%s)", time_text(s->range.begin_ns).text,
		        time_text(s->range.end_ns).text,
		        human_duration(s->range.end_ns - s->range.begin_ns).text);
	fprintf(r->out, "\nSamples:    %s, for %s of %s time", human_count(s->total.count).text,
	        human_duration(s->total.ns).text, wall ? "thread" : "CPU");
	if (!wall && s->covered_ns > 0)
		fprintf(r->out, " (%.2f cores)", (double)s->total.ns / (double)s->covered_ns);
	putc('\n', r->out);

	if (s->truncated.count > 0)
		fprintf(r->out, "Truncated:  %s stacks (%.2f%%) did not reach their root\n",
		        human_count(s->truncated.count).text, percent(r, s->truncated));
	print_unnamed(r);
	for (size_t i = 0; i < s->loss_count; i++)
		fprintf(r->out, "Lost:       %s %s\n", human_count(s->losses[i].count).text,
		        s->losses[i].name);
	if (s->damaged_bytes > 0)
		fprintf(r->out, "Damaged:    %s could not be read\n",
		        human_size(s->damaged_bytes).text);
	print_gaps(r->out, s);
}

/* A process with the groups of --by under it. */
static void print_owner(const struct rendering *r, const uint32_t *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fprintf(r->out, "%s%s", i ? " " : "", profile_frame(r->profile, frames[i])->name);
	putc('\n', r->out);
}

static void print_groups(const struct rendering *r)
{
	const struct profile *p = r->profile;
	struct top_list top = { r, compare_paths,
		                .limit = r->query->by.count ? FUNCTIONS_SHOWN : GROUPS_SHOWN };
	struct profile_value rest = profile_summary(p)->total;
	uint32_t frames[PROFILE_DEPTH_MAX];

	for (uint32_t id = 1; id < profile_node_count(p); id++)
		if (profile_node(p, id)->depth == 1 + r->query->by.count)
			rank(&top, id, profile_node(p, id)->total.ns);

	fprintf(r->out, "\n%7s %10s  Process\n", "Share", amount_title(r));
	for (size_t i = 0; i < top.count; i++) {
		struct profile_value total = profile_node(p, top.ids[i])->total;

		rest.count -= total.count;
		rest.ns -= total.ns;
		fprintf(r->out, "%6.1f%% %10s  ", percent(r, total), amount(r, total).text);
		print_owner(r, frames, profile_path(p, top.ids[i], frames));
	}
	if (rest.count > 0)
		fprintf(r->out, "%6.1f%% %10s  (all others)\n", percent(r, rest),
		        amount(r, rest).text);
}

static void print_threads(const struct rendering *r)
{
	const struct waits *waits = r->state;
	struct top_list top = { r, compare_threads, .limit = THREADS_SHOWN };

	/* Most threads lived equally long, so the busy ones come first. */
	for (uint32_t id = 1; id < waits->thread_count; id++) {
		const uint64_t *ns = waits->threads[id].ns;

		rank(&top, id,
		     ns[SAMPLE_WALL_RUNNING] + ns[SAMPLE_WALL_RUNNABLE] +
		             (ns[SAMPLE_WALL_BLOCKED] > 0));
	}
	if (top.count > 0)
		fprintf(r->out, "\n%10s %10s %10s  Thread\n", "Running", "Runnable", "Blocked");
	for (size_t i = 0; i < top.count; i++) {
		const struct profile_thread *thread = profile_thread(r->profile, top.ids[i]);

		for (int kind = SAMPLE_WALL_RUNNING; kind <= SAMPLE_WALL_BLOCKED; kind++)
			fprintf(r->out, "%10s ",
			        human_duration(waits->threads[top.ids[i]].ns[kind]).text);
		fprintf(r->out, " %s/%u\n", thread->thread_name, thread->tid);
	}
}

static void print_function_table(const struct rendering *r,
                                 const struct profile_function *functions, bool by_self)
{
	const struct profile *p = r->profile;
	struct top_list top = { r, compare_frames,
		                .limit = by_self ? FUNCTIONS_SHOWN : CALLERS_SHOWN };

	for (uint32_t id = 1; id < profile_frame_count(p); id++)
		if (profile_frame(p, id)->kind < FRAME_PROCESS)
			rank(&top, id, by_self ? functions[id].self.ns : functions[id].total.ns);
	if (top.count > 0)
		fprintf(r->out, "\n%7s %7s %10s  Function, by %s\n", "Self", "Total",
		        amount_title(r), by_self ? "its own time" : "time with its callees");

	for (size_t i = 0; i < top.count; i++) {
		const struct profile_function *f = &functions[top.ids[i]];

		fprintf(r->out, "%6.1f%% %6.1f%% %10s  %s\n", percent(r, f->self),
		        percent(r, f->total), amount(r, by_self ? f->self : f->total).text,
		        profile_frame(p, top.ids[i])->name);
	}
}

/* The rest of the line names the process. The frames follow, innermost first. */
static void print_path(const struct rendering *r, uint32_t node)
{
	uint32_t frames[PROFILE_DEPTH_MAX];
	size_t depth = profile_path(r->profile, node, frames);
	size_t owners = 0;

	while (owners < depth && profile_frame(r->profile, frames[owners])->kind >= FRAME_PROCESS)
		owners++;
	print_owner(r, frames, owners);

	for (size_t shown = 0; depth > owners; shown++) {
		if (shown == INNER_FRAMES_SHOWN && depth - owners > OUTER_FRAMES_SHOWN + 1) {
			fprintf(r->out, "%22s... %zu more\n", "",
			        depth - owners - OUTER_FRAMES_SHOWN);
			depth = owners + OUTER_FRAMES_SHOWN;
		}
		fprintf(r->out, "%22s%s\n", "", profile_frame(r->profile, frames[--depth])->name);
	}
}

static void print_paths(const struct rendering *r)
{
	const struct profile *p = r->profile;
	struct top_list top = { r, compare_paths, .limit = PATHS_SHOWN };

	for (uint32_t id = 1; id < profile_node_count(p); id++)
		rank(&top, id, profile_node(p, id)->self.ns);

	fprintf(r->out, "\n%7s %10s  Call path, innermost first\n", "Share", amount_title(r));
	for (size_t i = 0; i < top.count; i++) {
		struct profile_value self = profile_node(p, top.ids[i])->self;

		fprintf(r->out, "%6.1f%% %10s  ", percent(r, self), amount(r, self).text);
		print_path(r, top.ids[i]);
	}
}

static void print_wake_ups(const struct rendering *r)
{
	const struct waits *waits = r->state;
	const struct wake_up *wake_ups = waits->wake_ups.items;
	struct top_list top = { r, compare_wake_ups, .limit = WAKE_UPS_SHOWN };

	for (uint32_t id = 1; id < waits->wake_ups.count; id++)
		rank(&top, id, wake_ups[id].value.ns);
	if (top.count > 0)
		fprintf(r->out, "\n%7s %10s  Wait, and who ended it\n", "Share", amount_title(r));

	for (size_t i = 0; i < top.count; i++) {
		const struct wake_up *w = &wake_ups[top.ids[i]];
		const struct profile_thread *waker = profile_thread(r->profile, w->waker_thread);

		fprintf(r->out, "%6.1f%% %10s  ", percent(r, w->value), amount(r, w->value).text);
		print_path(r, w->node);
		fprintf(r->out, "%20swoken by %s/%u of ", "", waker->thread_name, waker->tid);
		print_path(r, w->waker_node);
	}
}

static int finish(struct rendering *r)
{
	CLEANUP(freep) struct profile_function *functions = NULL;

	print_summary(r);
	if (profile_summary(r->profile)->total.count == 0)
		return 0;
	if (profile_functions(r->profile, &functions) < 0)
		return -ENOMEM;

	print_groups(r);
	if (profile_summary(r->profile)->event == RECORDING_WALL)
		print_threads(r);
	print_function_table(r, functions, true);
	print_function_table(r, functions, false);
	print_paths(r);
	print_wake_ups(r);
	return 0;
}

static void release(void *state)
{
	struct waits *waits = state;

	free(waits->threads);
	interner_release(&waits->wake_ups);
}

const struct format format_text = {
	.name = "text",
	.extensions = { ".txt" },
	.media_type = "text/plain; charset=utf-8",
	.wall_only = true,
	.state_size = sizeof(struct waits),
	.event = note_event,
	.finish = finish,
	.release = release,
};
