/* options.h - parses a command line, and prints its --help, from tables of options.
 *
 *	static const struct option_spec specs[] = {
 *		{ 'o', "output", "FILE", "Write to FILE" },
 *		{ OPTION_JSON, "json", NULL, "Print JSON" },
 *		{ 0 },
 *	};
 *	const struct option_group groups[] = { { "Options", specs, apply, &settings }, { 0 } };
 *	struct operands files;
 *
 *	int status = options_parse(&usage, groups, argc, argv, &files);
 *	if (status != OPTIONS_PROCEED)
 *		return status;
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

#define EXIT_USAGE 2
#define OPTIONS_PROCEED (-1)

/* The first id for options that have no one-letter form. */
#define OPTION_LONG_ONLY 256

struct option_spec {
	int id;               /* The option's letter, or OPTION_LONG_ONLY and up; 0 ends a table. */
	const char *name;     /* Without its dashes. */
	const char *argument; /* NULL for none; "[=TEXT]" if it may be left out. */
	const char *help;     /* NULL keeps the option out of --help. */
};

/* Commands share options by sharing a group. Ids need only be distinct within one. */
struct option_group {
	const char *title;               /* NULL continues the group before it. */
	const struct option_spec *specs; /* NULL ends a list of groups. */
	/* Takes one option; value is NULL if it has none, and lives as long as argv. To refuse it,
	 * log the reason and return a negative errno. */
	int (*apply)(void *target, int id, const char *value);
	void *target;
};

struct usage {
	const char *command;  /* "profctl report" */
	const char *synopsis; /* "[FILE.profd...] [OPTIONS]" */
	const char *summary;
	const char *examples;      /* Lines, each ending in a newline. */
	bool operand_ends_options; /* For a command that runs another. */
};

struct operands {
	char **items; /* Within argv, and followed by NULL. */
	size_t count;
};

/* Applies the options from argv[1] on, and gathers the other arguments in ret_operands; if that
 * is NULL they are refused. Returns OPTIONS_PROCEED, or the status to exit with once it has
 * printed the help or an error. */
int options_parse(const struct usage *usage, const struct option_group *groups, int argc,
                  char **argv, struct operands *ret_operands);

/* The index of value among names. Otherwise logs the nearest and returns -EINVAL. */
int option_choose(const char *what, const char *value, const char *const *names, size_t count);

/* Logs a mistake in the command line, points to --help and returns EXIT_USAGE. */
int usage_error(const struct usage *usage, const char *format, ...) PRINTF_LIKE(2, 3);
