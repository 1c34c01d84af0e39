/* comparison.h - how each function's time differs between two profiles, beyond sampling noise. */
#pragma once

#include "cli/query/profile.h"

/* A change counts once it is this many standard deviations from none. */
#define DIFF_NOISE_SIGMAS 3

struct change {
	double before_ns; /* Scaled. */
	double after_ns;
	double noise_ns; /* The largest difference that chance explains. */
};

static inline double change_ns(const struct change *c)
{
	return c->after_ns - c->before_ns;
}

bool change_is_significant(const struct change *c);

struct function_change {
	const char *name; /* Belongs to one of the profiles. */
	struct change self;
	struct change total;
};

/* A zeroed one is empty. */
struct comparison {
	struct change whole;
	/* Those with a significant change: of their own time first, and largest first. */
	struct function_change *functions;
	size_t count;
	size_t folded_count; /* The others. */
};

void comparison_release(struct comparison *c);

/* Matches the frames of two finished profiles by name. scale multiplies the times of before.
 * Returns 0 or -ENOMEM. */
int comparison_make(const struct profile *before, const struct profile *after, double scale,
                    struct comparison *ret);

/* Looks for significant growth by more than fraction of the whole of before: in the whole, or in
 * the total of a function that both sides have. Returns NULL, or the change with *ret_name set to
 * the function, or to NULL for the whole. */
const struct change *comparison_find_regression(const struct comparison *c, double fraction,
                                                const char **ret_name);
