/* conditions.h - says in SQL which rows a query selects, and what each counts for.
 *
 * Each rule here has its twin in cli/query/selection.c or tally.c, and the two must agree. */
#pragma once

#include "cli/fleet/reading.h"

/* Fills in the reading's three conditions. Wildcards take a query each. */
int fleet_make_conditions(struct fleet_reading *f);

/* Appends a WITH clause for a SELECT from sample_rows. It names these Int64 values of a wall-clock
 * sample that is cut to the range: cut_time, cut_duration, cut_weight and cut_count. */
void fleet_append_cuts(const struct fleet_reading *f, struct buffer *sql);
