/* comparison_print.h - writes a comparison as a table or as JSON. */
#pragma once

#include "base/json.h"
#include "cli/analysis/comparison.h"
#include "cli/web/graph.h"

/* Both take the titles and the scale from graph, and list at most limit functions. */
void comparison_print_text(const struct comparison *c, const struct graph *graph, size_t limit,
                           FILE *out);
/* NULL when out of memory. */
json_t *comparison_to_json(const struct comparison *c, const struct graph *graph, size_t limit);
