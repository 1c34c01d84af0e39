/* options.c - parses a command line, and prints its --help, from tables of options.
 *
 * getopt_long would accept any unique abbreviation, so adding an option could break a script. */
#include "base/options.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/log.h"
#include "base/suggest.h"

#define HELP_COLUMN 30
#define NAME_BYTES 64

struct parser {
	const struct usage *usage;
	const struct option_group *groups;
	char **next;
};

struct match {
	const struct option_group *group;
	const struct option_spec *spec;
};

static const struct option_spec help_spec = { 'h', "help", NULL, "Show this help" };

static bool needs_value(const struct option_spec *spec)
{
	return spec->argument && spec->argument[0] != '[';
}

static void print_option(const struct option_spec *spec)
{
	int width = spec->id < OPTION_LONG_ONLY ? printf("  -%c, ", spec->id) : printf("      ");

	width += printf("--%s%s%s", spec->name, needs_value(spec) ? " " : "",
	                spec->argument ? spec->argument : "");
	printf("%*s%s\n", MAX(HELP_COLUMN - width, 2), "", spec->help);
}

static void print_indented(const char *lines)
{
	while (*lines) {
		size_t len = strcspn(lines, "\n");
		const char *text = lines + strspn(lines, " ");

		printf("%s%.*s\n", len && text == lines ? "  " : "", (int)len, lines);
		lines += len + (lines[len] == '\n');
	}
}

static int print_help(const struct parser *p)
{
	const struct usage *usage = p->usage;

	printf("Usage: %s %s\n\n%s\n", usage->command, usage->synopsis, usage->summary);
	for (const struct option_group *group = p->groups; group->specs; group++) {
		if (group->title || group == p->groups)
			printf("\n%s:\n", group->title ? group->title : "Options");
		for (const struct option_spec *spec = group->specs; spec->id; spec++)
			if (spec->help)
				print_option(spec);
	}
	putchar('\n');
	print_option(&help_spec);
	if (usage->examples) {
		printf("\nExamples:\n");
		print_indented(usage->examples);
	}
	return EXIT_SUCCESS;
}

int usage_error(const struct usage *usage, const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	log_error("%s See '%s --help'.", message, usage->command);
	return EXIT_USAGE;
}

int option_choose(const char *what, const char *value, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(value, names[i]) == 0)
			return (int)i;
	return log_failure(-EINVAL, "Unknown %s '%s'. Did you mean '%s'?", what, value,
	                   suggest_nearest(value, names, count));
}

/* Finds by name if one is given, else by letter. */
static struct match find_option(const struct parser *p, const char *name, char letter)
{
	for (const struct option_group *group = p->groups; group->specs; group++)
		for (const struct option_spec *spec = group->specs; spec->id; spec++)
			if (name ? strcmp(spec->name, name) == 0 : spec->id == letter)
				return (struct match){ group, spec };
	if (name ? strcmp(help_spec.name, name) == 0 : help_spec.id == letter)
		return (struct match){ NULL, &help_spec };
	return (struct match){ 0 };
}

static int refuse_unknown(const struct parser *p, const char *dashes, const char *name)
{
	struct suggestion s = { .typed = name };
	char initial = name[0] && !name[1] ? (char)(name[0] | ('a' ^ 'A')) : '\0';
	const char *same_initial = NULL;

	for (const struct option_group *group = p->groups; group->specs; group++) {
		for (const struct option_spec *spec = group->specs; spec->id; spec++) {
			if (!spec->help)
				continue;
			suggestion_offer(&s, spec->name);
			if (!same_initial && spec->name[0] == initial)
				same_initial = spec->name;
		}
	}
	suggestion_offer(&s, help_spec.name);
	return usage_error(p->usage, "Unknown option %s%s. Did you mean --%s?", dashes, name,
	                   same_initial ? same_initial : s.nearest);
}

/* attached is the value within the option's own argument, if any. */
static int take_option(struct parser *p, struct match m, const char *attached)
{
	const char *value = attached;

	if (!m.group)
		return print_help(p);
	if (value && !m.spec->argument)
		return usage_error(p->usage, "--%s takes no value.", m.spec->name);
	if (!value && needs_value(m.spec)) {
		if (!*p->next || strcmp(*p->next, "--") == 0)
			return usage_error(p->usage, "--%s needs a value: %s.", m.spec->name,
			                   m.spec->argument);
		value = *p->next++;
	}

	int r = m.group->apply(m.group->target, m.spec->id, value);
	if (r < 0)
		return r == -ENOMEM ? EXIT_FAILURE : EXIT_USAGE;
	return OPTIONS_PROCEED;
}

static int take_long_option(struct parser *p, const char *text)
{
	char name[NAME_BYTES];
	size_t len = strcspn(text, "=");

	(void)snprintf(name, sizeof(name), "%.*s", (int)MIN(len, sizeof(name)), text);
	struct match m = find_option(p, name, 0);
	if (!m.spec)
		return refuse_unknown(p, "--", name);
	return take_option(p, m, text[len] ? text + len + 1 : NULL);
}

static int take_letters(struct parser *p, const char *letters)
{
	/* "-pid 7" would otherwise be read as -p with the value "id". */
	if (letters[1] && find_option(p, letters, 0).spec)
		return refuse_unknown(p, "-", letters);

	for (const char *letter = letters; *letter; letter++) {
		struct match m = find_option(p, NULL, *letter);
		if (!m.spec)
			return refuse_unknown(p, "-", letters);
		if (needs_value(m.spec))
			return take_option(p, m, letter[1] ? letter + 1 : NULL);

		int status = take_option(p, m, NULL);
		if (status != OPTIONS_PROCEED)
			return status;
	}
	return OPTIONS_PROCEED;
}

int options_parse(const struct usage *usage, const struct option_group *groups, int argc,
                  char **argv, struct operands *ret_operands)
{
	struct parser p = { usage, groups, argv + MIN(argc, 1) };
	struct operands operands = { .items = p.next };
	bool options_ended = false;

	while (*p.next) {
		char *argument = *p.next++;
		int status = OPTIONS_PROCEED;

		if (options_ended || argument[0] != '-' || !argument[1]) {
			if (!ret_operands)
				return usage_error(usage, "Unexpected argument '%s'.", argument);
			operands.items[operands.count++] = argument;
			options_ended |= usage->operand_ends_options;
		} else if (strcmp(argument, "--") == 0) {
			options_ended = true;
		} else if (argument[1] == '-') {
			status = take_long_option(&p, argument + 2);
		} else {
			status = take_letters(&p, argument + 1);
		}
		if (status != OPTIONS_PROCEED)
			return status;
	}
	if (ret_operands) {
		operands.items[operands.count] = NULL;
		*ret_operands = operands;
	}
	return OPTIONS_PROCEED;
}
