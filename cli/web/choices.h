/* choices.h - gathers from a scan the values that the page's filters offer. */
#pragma once

#include "base/json.h"
#include "cli/query/profile.h"

#define CHOICES_MAX 200 /* For each selector. Others can still be typed. */

struct choice_weights {
	uint64_t *ns;
	size_t count;
	size_t capacity;
};

/* A zeroed one is empty. */
struct choices {
	struct choice_weights threads;
	struct choice_weights label_sets;
};

/* Suits CLEANUP. */
void choices_release(struct choices *c);

int choices_add(struct choices *c, const struct profile_event *event);

/* An array of values, busiest first, for each selector. NULL when out of memory. */
json_t *choices_describe(const struct choices *c, const struct profile *p);
