/* flamegraph.h - writes a flame graph as one HTML page that needs no network. */
#pragma once

#include "cli/web/graph.h"

/* With a baseline, the graph is differential. Write errors on out are left for the caller to
 * notice. Returns 0 or -ENOMEM. */
int flamegraph_write(const struct graph *graph, FILE *out);
