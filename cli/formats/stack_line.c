/* stack_line.c - writes a stack as names between semicolons, for the line formats. */
#include "cli/formats/stack_line.h"

#include <string.h>

/* The blank before a number that ends the name, or at its very end; else NULL. flamegraph.pl
 * would read such a number as a second count. */
static const char *misleading_blank(const char *name)
{
	const char *blank = strrchr(name, ' ');

	return blank && blank[1 + strspn(blank + 1, "0123456789.")] == '\0' ? blank : NULL;
}

static void write_name(FILE *out, const char *name)
{
	const char *blank = misleading_blank(name);

	if (!blank && !strchr(name, ';')) {
		fputs_unlocked(name, out);
		return;
	}
	for (const char *c = name; *c; c++)
		putc_unlocked(*c == ';' ? ':' : c == blank ? '_' : *c, out);
}

void stack_line_write(FILE *out, const struct profile *p, uint32_t node, size_t skip)
{
	uint32_t frames[PROFILE_DEPTH_MAX];
	size_t depth = profile_path(p, node, frames);

	if (depth <= skip)
		fputs_unlocked("[no stack]", out);
	for (size_t i = skip; i < depth; i++) {
		if (i > skip)
			putc_unlocked(';', out);
		write_name(out, profile_frame(p, frames[i])->name);
	}
}
