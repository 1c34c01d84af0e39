/* timeline.h - adds up a scan's events over time, in one series for each service.
 *
 *	timeline_new(range, step_ns, TIMELINE_BY_SERVICE, &timeline);
 *	scan_new(&query, &(struct scan_sink){ .event = timeline_add, .userdata = timeline }, &scan);
 *	... scan_finish(scan);
 *	timeline_finish(timeline, scan_profile(scan), 10);
 */
#pragma once

#include "cli/query/profile.h"

#define TIMELINE_STEPS_MAX 1024
#define TIMELINE_SERIES_MAX 2048 /* Those seen later go into the series of the rest. */

enum timeline_split {
	TIMELINE_BY_SERVICE, /* The unit, else the container, else the process's name. */
	TIMELINE_BY_COMM,
	TIMELINE_BY_CONTAINER,
};

struct timeline_series {
	const char *name;     /* Lasts as long as the profile. */
	const char *selector; /* "unit", "container" or "comm"; "" for the series of the rest. */
	uint64_t total_ns;
	uint64_t *ns; /* For each step. */
};

struct timeline_view {
	struct profile_range range;
	enum timeline_split split;
	uint64_t step_ns;
	size_t step_count;              /* The last step may reach beyond the range. */
	uint64_t *recorded_ns;          /* For each step, how long recording was on: 0 is a gap. */
	struct timeline_series *series; /* Busiest first, and the rest last. */
	size_t series_count;
};

struct timeline;

/* The shortest round step, such as 5 s or 15 min, that covers the length in at most max_steps. */
uint64_t timeline_round_step(uint64_t length_ns, size_t max_steps);

/* -EINVAL if the range is empty or takes more than TIMELINE_STEPS_MAX steps. */
int timeline_new(struct profile_range range, uint64_t step_ns, enum timeline_split split,
                 struct timeline **ret);
void timeline_free(struct timeline *t);
DEFINE_CLEANUP(struct timeline *, timeline_free)

/* A scan sink's event callback, whose userdata is the timeline. */
int timeline_add(void *timeline, const struct profile *p, const struct profile_event *event);

/* For a source of sums. It adds the totals of all series, keeps the busiest, and then adds their
 * steps. The series after the last is the rest. timeline_add_step is false beyond either end. */
struct profile_range timeline_range(const struct timeline *t);
int timeline_add_total(struct timeline *t, const struct profile *p,
                       const struct profile_event *event);
const struct timeline_view *timeline_keep_busiest(struct timeline *t, size_t max_series);
bool timeline_add_step(struct timeline *t, size_t series, size_t step, uint64_t ns);

/* Call once, with the finished profile. Keeps max_series apart and sums the rest in one more. */
const struct timeline_view *timeline_finish(struct timeline *t, const struct profile *p,
                                            size_t max_series);
