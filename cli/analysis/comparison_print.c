/* comparison_print.c - writes a comparison as a table or as JSON. */
#include "cli/analysis/comparison_print.h"

#include "base/clock.h"
#include "base/human.h"

static double seconds(double ns)
{
	return ns / (double)NS_PER_S;
}

static const char *event_name(const struct graph_side *side)
{
	return profile_summary(side->profile)->event == RECORDING_WALL ? "wall" : "CPU";
}

static void print_side(const char *role, const struct graph_side *side, FILE *out)
{
	const struct profile_summary *summary = profile_summary(side->profile);

	fprintf(out, "%-7s %.3f %s seconds in %s sample%s over %s: %s\n", role,
	        seconds((double)summary->total.ns), event_name(side),
	        human_count(summary->total.count).text, summary->total.count == 1 ? "" : "s",
	        human_duration(summary->covered_ns).text, side->title);
	for (size_t i = 0; i < summary->loss_count; i++)
		fprintf(out, "        lost: %s %s\n", human_count(summary->losses[i].count).text,
		        summary->losses[i].name);
}

static struct human percent_text(const struct change *c)
{
	struct human h = { "new" };

	if (c->before_ns > 0)
		(void)snprintf(h.text, sizeof(h.text), "%+.1f%%",
		               100 * change_ns(c) / c->before_ns);
	return h;
}

static void print_row(const char *name, const struct change *c, FILE *out)
{
	fprintf(out, "%10.3f %10.3f %+10.3f %9s  %s\n", seconds(c->before_ns), seconds(c->after_ns),
	        seconds(change_ns(c)), percent_text(c).text, name);
}

/* The functions whose own time changed, or else the remaining ones, whose callees' did. */
static void print_table(const struct comparison *c, bool own, size_t limit, FILE *out)
{
	size_t rows = 0;

	for (size_t i = 0; i < c->count; i++) {
		const struct function_change *f = &c->functions[i];

		if (change_is_significant(&f->self) != own)
			continue;
		if (rows == 0)
			fprintf(out, "\n%s, in seconds:\n%10s %10s %10s %9s  %s\n",
			        own ? "Time in the function itself" : "Time with its callees",
			        "BEFORE", "AFTER", "CHANGE", "", "FUNCTION");
		if (rows++ < limit)
			print_row(f->name, own ? &f->self : &f->total, out);
	}
	if (rows > limit)
		fprintf(out, "and %zu more\n", rows - limit);
}

void comparison_print_text(const struct comparison *c, const struct graph *graph, size_t limit,
                           FILE *out)
{
	print_side("Before:", &graph->baseline, out);
	print_side("After:", &graph->shown, out);
	if (graph->baseline_scale != 1)
		fprintf(out, "Scale:  the times before are multiplied by %.4g (see --scale)\n",
		        graph->baseline_scale);
	fprintf(out, "Change: %+.3f %s seconds (%s), %s sampling noise of %.3f\n",
	        seconds(change_ns(&c->whole)), event_name(&graph->shown),
	        percent_text(&c->whole).text,
	        change_is_significant(&c->whole) ? "beyond the" : "within the",
	        seconds(c->whole.noise_ns));

	print_table(c, true, limit, out);
	print_table(c, false, limit, out);
	if (c->count == 0)
		fputs("\nNo function changed by more than sampling noise.\n", out);
	else if (c->folded_count)
		fprintf(out, "\nWithin sampling noise, and left out: %s of %s functions.\n",
		        human_count(c->folded_count).text,
		        human_count(c->folded_count + c->count).text);
}

static json_t *change_to_json(const struct change *c)
{
	return json_pack("{sf sf sf sf sb}", "before_s", seconds(c->before_ns), "after_s",
	                 seconds(c->after_ns), "change_s", seconds(change_ns(c)), "noise_s",
	                 seconds(c->noise_ns), "significant", change_is_significant(c));
}

static json_t *side_to_json(const struct graph_side *side)
{
	const struct profile_summary *summary = profile_summary(side->profile);

	return json_pack("{ss sI sf sf}", "title", side->title, "samples",
	                 (json_int_t)summary->total.count, "seconds",
	                 seconds((double)summary->total.ns), "recorded_s",
	                 seconds((double)summary->covered_ns));
}

json_t *comparison_to_json(const struct comparison *c, const struct graph *graph, size_t limit)
{
	CLEANUP(json_decrefp) json_t *functions = json_array();

	for (size_t i = 0; i < MIN(c->count, limit); i++) {
		const struct function_change *f = &c->functions[i];
		json_t *row =
			json_pack("{ss so so}", "name", f->name, "self", change_to_json(&f->self),
		                  "total", change_to_json(&f->total));

		if (json_array_append_new(functions, row) < 0)
			return NULL;
	}
	return json_pack("{so so sf so sO sI}", "before", side_to_json(&graph->baseline), "after",
	                 side_to_json(&graph->shown), "scale", graph->baseline_scale, "total",
	                 change_to_json(&c->whole), "functions", functions, "within_noise",
	                 (json_int_t)c->folded_count);
}
