/* suggest.h - finds the valid name nearest to a mistyped one. */
#pragma once

#include <stddef.h>

/* Set typed, offer each valid name to suggestion_offer, then read nearest. */
struct suggestion {
	const char *typed;
	const char *nearest; /* NULL until a name has been offered. */
	size_t distance;
};

void suggestion_offer(struct suggestion *s, const char *name);

/* The nearest of count names; NULL only if count is 0. */
const char *suggest_nearest(const char *typed, const char *const *names, size_t count);
