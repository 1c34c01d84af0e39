/* comparison.c - how each function's time differs between two profiles, beyond sampling noise. */
#include "cli/analysis/comparison.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum {
	BEFORE,
	AFTER,
	SIDES
};

struct entry {
	const char *name;
	int side;
	struct profile_function time;
};

struct entries {
	struct entry *items;
	size_t count;
};

/* What one sample of each side stands for, and what the times of BEFORE are multiplied by. */
struct weights {
	double sample_ns[SIDES];
	double scale;
};

bool change_is_significant(const struct change *c)
{
	return fabs(change_ns(c)) > c->noise_ns;
}

void comparison_release(struct comparison *c)
{
	free(c->functions);
	*c = (struct comparison){ 0 };
}

/* Counts of samples are close to Poisson. If nothing changed, both sides estimate one time, so
 * they are pooled: that keeps "0 samples at 19 Hz" from passing for an exact zero. */
static struct change make_change(const struct weights *w, uint64_t before_ns, uint64_t after_ns)
{
	struct change c = { .before_ns = (double)before_ns * w->scale,
		            .after_ns = (double)after_ns };
	double before_step = w->sample_ns[BEFORE] * w->scale;
	double after_step = w->sample_ns[AFTER];
	double pooled_variance = c.before_ns * after_step + c.after_ns * before_step;
	double separate_variance = c.before_ns * before_step + c.after_ns * after_step;

	c.noise_ns = DIFF_NOISE_SIGMAS * sqrt(fmax(pooled_variance, separate_variance));
	return c;
}

static double mean_sample_ns(const struct profile *p)
{
	struct profile_value total = profile_summary(p)->total;

	return (double)total.ns / (double)MAX(total.count, 1);
}

static int add_entries(struct entries *entries, const struct profile *p, int side)
{
	CLEANUP(freep) struct profile_function *functions = NULL;

	int r = profile_functions(p, &functions);
	if (r < 0)
		return r;
	for (uint32_t id = 1; id < profile_frame_count(p); id++)
		if (functions[id].total.ns && profile_frame(p, id)->kind != FRAME_PROCESS)
			entries->items[entries->count++] =
				(struct entry){ profile_frame(p, id)->name, side, functions[id] };
	return 0;
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static double significant_size(const struct change *c)
{
	return change_is_significant(c) ? fabs(change_ns(c)) : 0;
}

static int compare_changes(const void *left, const void *right)
{
	const struct function_change *a = left;
	const struct function_change *b = right;
	double order = significant_size(&b->self) - significant_size(&a->self);

	if (order == 0)
		order = significant_size(&b->total) - significant_size(&a->total);
	return order == 0 ? strcmp(a->name, b->name) : (order > 0) - (order < 0);
}

/* Takes the entries of one name from *position on. */
static struct function_change merge_name(const struct entries *entries, size_t *position,
                                         const struct weights *w)
{
	const char *name = entries->items[*position].name;
	uint64_t self_ns[SIDES] = { 0 };
	uint64_t total_ns[SIDES] = { 0 };

	for (; *position < entries->count; (*position)++) {
		const struct entry *e = &entries->items[*position];

		if (strcmp(e->name, name) != 0)
			break;
		self_ns[e->side] += e->time.self.ns;
		total_ns[e->side] += e->time.total.ns;
	}
	return (struct function_change){ name, make_change(w, self_ns[BEFORE], self_ns[AFTER]),
		                         make_change(w, total_ns[BEFORE], total_ns[AFTER]) };
}

int comparison_make(const struct profile *before, const struct profile *after, double scale,
                    struct comparison *ret)
{
	const struct weights w = { { mean_sample_ns(before), mean_sample_ns(after) }, scale };
	size_t capacity = profile_frame_count(before) + profile_frame_count(after);
	CLEANUP(freep) struct entry *items = calloc(capacity, sizeof(*items));
	CLEANUP(comparison_release) struct comparison c = { 0 };
	struct entries entries = { .items = items };

	c.functions = calloc(capacity, sizeof(*c.functions));
	if (!items || !c.functions || add_entries(&entries, before, BEFORE) < 0 ||
	    add_entries(&entries, after, AFTER) < 0)
		return -ENOMEM;
	qsort(items, entries.count, sizeof(*items), compare_entries);

	for (size_t position = 0; position < entries.count;) {
		struct function_change f = merge_name(&entries, &position, &w);

		if (change_is_significant(&f.self) || change_is_significant(&f.total))
			c.functions[c.count++] = f;
		else
			c.folded_count++;
	}
	qsort(c.functions, c.count, sizeof(*c.functions), compare_changes);
	c.whole = make_change(&w, profile_summary(before)->total.ns,
	                      profile_summary(after)->total.ns);
	*ret = MOVE_VALUE(c, (struct comparison){ 0 });
	return 0;
}

static bool grew_by(const struct change *c, double ns)
{
	return change_is_significant(c) && change_ns(c) > ns;
}

const struct change *comparison_find_regression(const struct comparison *c, double fraction,
                                                const char **ret_name)
{
	double allowed_ns = fraction * c->whole.before_ns;

	*ret_name = NULL;
	if (grew_by(&c->whole, allowed_ns))
		return &c->whole;
	/* A new name, or more time of its own, may only be a rename or different inlining. */
	for (size_t i = 0; i < c->count; i++) {
		const struct function_change *f = &c->functions[i];

		if (f->total.before_ns > 0 && grew_by(&f->total, allowed_ns)) {
			*ret_name = f->name;
			return &f->total;
		}
	}
	return NULL;
}
