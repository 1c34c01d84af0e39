/* graph.h - one profile, or two to compare, as the JSON that the page draws. */
#pragma once

#include "cli/query/profile.h"

struct graph_side {
	const struct profile *profile; /* Finished. */
	const char *title;             /* Such as a file's name or a label; may be NULL. */
	const char *note;              /* A sentence to show prominently; may be NULL. */
};

struct graph {
	struct graph_side shown;
	struct graph_side baseline; /* Its profile is NULL unless this is a comparison. */
	double baseline_scale;      /* Multiplies the baseline's times; 0 means 1. */
};

/* The text is also safe inside a script element. Returns 0 or -ENOMEM. */
int graph_write_json(const struct graph *graph, FILE *out);

/* How far east of UTC this host's clocks were at that time. The page shows the host's time. */
int graph_utc_offset_minutes(uint64_t wall_ns);
