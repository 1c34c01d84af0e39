/* suggest.c - finds the valid name nearest to a mistyped one. */
#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

#define COMPARED_MAX 48
#define EDIT_COST 2

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static size_t count_edits(const char *a, size_t a_len, const char *b, size_t b_len)
{
	size_t edits[COMPARED_MAX + 1][COMPARED_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			if (i == 0 || j == 0) {
				edits[i][j] = i + j;
				continue;
			}
			size_t best = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);

			best = MIN(best, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, edits[i - 2][j - 2] + 1);
			edits[i][j] = best;
		}
	}
	return edits[a_len][b_len];
}

void suggestion_offer(struct suggestion *s, const char *name)
{
	size_t typed_len = strnlen(s->typed, COMPARED_MAX);
	size_t name_len = strnlen(name, COMPARED_MAX);
	size_t distance = EDIT_COST * count_edits(s->typed, typed_len, name, name_len);

	/* "freq" is many edits from "frequency", but likelier than any name two edits away. */
	if (MIN(typed_len, name_len) >= 3 && (strstr(name, s->typed) || strstr(s->typed, name)))
		distance = MIN(distance, EDIT_COST + 1);

	if (!s->nearest || distance < s->distance) {
		s->nearest = name;
		s->distance = distance;
	}
}

const char *suggest_nearest(const char *typed, const char *const *names, size_t count)
{
	struct suggestion s = { .typed = typed };

	for (size_t i = 0; i < count; i++)
		suggestion_offer(&s, names[i]);
	return s.nearest;
}
