/* query_options.h - the groups of options that commands over a query share. */
#pragma once

#include "base/options.h"
#include "cli/query/query.h"

/* --since and --until, under the title "Selectors". */
struct option_group query_option_range(struct query *q);
/* Processes, labels and frames. It has no title, so as to follow the range. */
struct option_group query_option_selectors(struct query *q);
/* How samples become stacks: -e, --by, --lines, --debug-dir, --native, --hide-idle. */
struct option_group query_option_view(struct query *q);

struct output_choice {
	const char *path;    /* NULL if -o was not given. */
	const char *format;  /* NULL if --format was not given. */
	struct query *query; /* Set by the caller; takes --total, --nobatch and --clock. */
};

struct option_group output_option_group(struct output_choice *choice);

/* query_set, which logs its failure. */
int query_option_set(struct query *q, const char *name, const char *value);
