/* timeline.c - adds up a scan's events over time, in one series for each service. */
#include "cli/query/timeline.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"

struct timeline {
	struct timeline_view view;
	struct map series_by_thread;
	struct timeline_series rest;
	struct timeline_series series[TIMELINE_SERIES_MAX + 1];
};

static uint64_t divide_rounding_up(uint64_t a, uint64_t b)
{
	return a / b + (a % b != 0);
}

uint64_t timeline_round_step(uint64_t length_ns, size_t max_steps)
{
	static const uint64_t steps_ms[] = { 100,    200,    500,     1000,   2000,   5000,
		                             10000,  15000,  30000,   60000,  120000, 300000,
		                             600000, 900000, 1800000, 3600000 };
	const uint64_t hour_ns = 3600 * NS_PER_S;
	uint64_t least_ns = divide_rounding_up(length_ns, max_steps);

	for (size_t i = 0; i < ARRAY_SIZE(steps_ms); i++)
		if (steps_ms[i] * NS_PER_MS >= least_ns)
			return steps_ms[i] * NS_PER_MS;
	return divide_rounding_up(least_ns, hour_ns) * hour_ns;
}

int timeline_new(struct profile_range range, uint64_t step_ns, enum timeline_split split,
                 struct timeline **ret)
{
	if (range.end_ns <= range.begin_ns || step_ns == 0)
		return -EINVAL;
	uint64_t step_count = divide_rounding_up(range.end_ns - range.begin_ns, step_ns);
	if (step_count > TIMELINE_STEPS_MAX)
		return -EINVAL;

	CLEANUP(timeline_freep) struct timeline *t = calloc(1, sizeof(*t));
	if (!t)
		return -ENOMEM;
	t->rest = (struct timeline_series){ "other", "", 0, calloc(step_count, sizeof(uint64_t)) };
	t->view = (struct timeline_view){
		.range = range,
		.split = split,
		.step_ns = step_ns,
		.step_count = step_count,
		.recorded_ns = calloc(step_count, sizeof(uint64_t)),
		.series = t->series,
	};
	if (!t->rest.ns || !t->view.recorded_ns)
		return -ENOMEM;

	*ret = MOVE_PTR(t);
	return 0;
}

void timeline_free(struct timeline *t)
{
	if (!t)
		return;
	for (size_t i = 0; i < t->view.series_count; i++)
		free(t->series[i].ns);
	free(t->rest.ns);
	free(t->view.recorded_ns);
	map_release(&t->series_by_thread);
	free(t);
}

static struct timeline_series name_series(enum timeline_split split,
                                          const struct profile_thread *thread)
{
	if (split == TIMELINE_BY_SERVICE && *thread->unit)
		return (struct timeline_series){ .name = thread->unit, .selector = "unit" };
	if (split == TIMELINE_BY_CONTAINER || (split == TIMELINE_BY_SERVICE && *thread->container))
		return (struct timeline_series){ .name = thread->container,
			                         .selector = "container" };
	return (struct timeline_series){ .name = thread->process_name, .selector = "comm" };
}

static struct timeline_series *find_series(struct timeline *t, struct timeline_series wanted)
{
	for (size_t i = 0; i < t->view.series_count; i++)
		if (strcmp(t->series[i].name, wanted.name) == 0 &&
		    strcmp(t->series[i].selector, wanted.selector) == 0)
			return &t->series[i];
	if (!*wanted.name || t->view.series_count == TIMELINE_SERIES_MAX)
		return &t->rest;

	wanted.ns = calloc(t->view.step_count, sizeof(*wanted.ns));
	if (!wanted.ns)
		return NULL;
	t->series[t->view.series_count] = wanted;
	return &t->series[t->view.series_count++];
}

/* Adds to each step the part of span that lies in it. */
static void add_span(const struct timeline_view *view, struct profile_range span, uint64_t *steps)
{
	uint64_t at_ns = MAX(span.begin_ns, view->range.begin_ns);
	uint64_t end_ns = MIN(span.end_ns, view->range.end_ns);

	while (at_ns < end_ns) {
		uint64_t offset_ns = at_ns - view->range.begin_ns;
		uint64_t part_ns = MIN(end_ns - at_ns, view->step_ns - offset_ns % view->step_ns);

		steps[offset_ns / view->step_ns] += part_ns;
		at_ns += part_ns;
	}
}

/* NULL when out of memory. */
static struct timeline_series *series_of(struct timeline *t, const struct profile *p,
                                         uint32_t thread)
{
	struct timeline_series *series = map_get(&t->series_by_thread, thread);

	if (series)
		return series;
	series = find_series(t, name_series(t->view.split, profile_thread(p, thread)));
	return series && map_put(&t->series_by_thread, thread, series) == 0 ? series : NULL;
}

int timeline_add(void *timeline, const struct profile *p, const struct profile_event *event)
{
	struct timeline *t = timeline;
	const struct timeline_view *view = &t->view;

	if (event->wall_ns < view->range.begin_ns || event->wall_ns >= view->range.end_ns)
		return 0;

	struct timeline_series *series = series_of(t, p, event->thread);
	if (!series)
		return -ENOMEM;

	/* A wait is spread over its length. The weight beyond that, which for a tick is all of
	 * it, goes where the event began. */
	uint64_t spread_ns = MIN(event->duration_ns, event->value.ns);
	add_span(view, (struct profile_range){ event->wall_ns, event->wall_ns + spread_ns },
	         series->ns);
	series->ns[(event->wall_ns - view->range.begin_ns) / view->step_ns] +=
		event->value.ns - spread_ns;
	series->total_ns += event->value.ns;
	return 0;
}

struct profile_range timeline_range(const struct timeline *t)
{
	return t->view.range;
}

int timeline_add_total(struct timeline *t, const struct profile *p,
                       const struct profile_event *event)
{
	struct timeline_series *series = series_of(t, p, event->thread);

	if (!series)
		return -ENOMEM;
	series->total_ns += event->value.ns;
	return 0;
}

bool timeline_add_step(struct timeline *t, size_t series, size_t step, uint64_t ns)
{
	if (series > t->view.series_count || step >= t->view.step_count)
		return false;
	(series < t->view.series_count ? &t->series[series] : &t->rest)->ns[step] += ns;
	return true;
}

static int busiest_first(const void *left, const void *right)
{
	const struct timeline_series *a = left;
	const struct timeline_series *b = right;

	if (a->total_ns != b->total_ns)
		return a->total_ns > b->total_ns ? -1 : 1;
	return strcmp(a->name, b->name);
}

const struct timeline_view *timeline_keep_busiest(struct timeline *t, size_t max_series)
{
	struct timeline_view *view = &t->view;

	map_release(&t->series_by_thread);
	qsort(t->series, view->series_count, sizeof(*t->series), busiest_first);
	while (view->series_count > max_series) {
		struct timeline_series *last = &t->series[--view->series_count];

		for (size_t step = 0; step < view->step_count; step++)
			t->rest.ns[step] += last->ns[step];
		t->rest.total_ns += last->total_ns;
		free(last->ns);
	}
	return view;
}

const struct timeline_view *timeline_finish(struct timeline *t, const struct profile *p,
                                            size_t max_series)
{
	const struct profile_summary *summary = profile_summary(p);
	struct timeline_view *view = &t->view;

	for (size_t i = 0; i < summary->covered_count; i++)
		add_span(view, summary->covered[i], view->recorded_ns);

	timeline_keep_busiest(t, max_series);
	if (t->rest.total_ns) {
		t->series[view->series_count++] = t->rest;
		t->rest.ns = NULL;
	}
	return view;
}
