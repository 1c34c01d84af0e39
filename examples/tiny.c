/* tiny.c - a small interpreter that shows its functions in profd's stacks through the runtime hook.
 *
 *	make examples
 *	profctl record --agent -- build/examples/tiny examples/demo.tiny
 *
 * A program has one statement a line, and starts at main:
 *
 *	function NAME        begins a function
 *	call NAME COUNT      calls a function COUNT times
 *	spin COUNT           runs COUNT thousand rounds of native code
 *	sort NAME COUNT      has qsort order COUNT items, and calls NAME from each comparison
 */
#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profd.h"

#define LINES_MAX 1024
#define DEPTH_MAX 256
#define NATIVE __attribute__((noinline))

enum verb {
	FUNCTION,
	CALL,
	SPIN,
	SORT
};

struct statement {
	enum verb verb;
	char name[32];
	size_t count;
	unsigned line;
};

/* One running function. It is a local variable of the run() that runs it, so its address tells
 * profd where among the native frames it belongs. */
struct activation {
	const struct activation *caller;
	const struct statement *function;
	_Atomic unsigned line;
	unsigned depth;
};

static const char *path;
static struct statement program[LINES_MAX];
static size_t program_length;

/* The signal can come at any instruction, so an activation is complete before it is linked here.
 * An interpreter with threads would make this thread-local, with the initial-exec model. */
static const struct activation *_Atomic innermost;

/* All that profd needs. It runs in a signal handler, and so only reads. */
static int add_frames(struct profd_sample *sample, void *ucontext, void *data)
{
	(void)ucontext;
	(void)data;

	for (const struct activation *a = innermost; a; a = a->caller) {
		struct profd_frame frame = {
			.size = sizeof(frame),
			.name = a->function->name,
			.name_length = (uint32_t)strlen(a->function->name),
			.source = path,
			.source_length = (uint32_t)strlen(path),
			.line = a->line,
			.anchor_kind = PROFD_ANCHOR_STACK,
			.anchor = (uintptr_t)a,
		};

		if (profd_sample_add(sample, &frame) != PROFD_SUCCESS)
			break;
	}
	return 0;
}

static const struct profd_runtime runtime = {
	.size = sizeof(runtime),
	.name = "tiny",
	.status = "the example interpreter",
	.callback = add_frames,
	.dispatch = "run execute",
};

static void run(const char *name);

static NATIVE void builtin_spin(size_t thousands)
{
	for (volatile size_t i = 0; i < thousands * 1000; i++)
		continue;
}

static int compare_items(const void *a, const void *b, void *function_name)
{
	run(function_name);
	return *(const char *)a - *(const char *)b;
}

static NATIVE void builtin_sort(struct statement *statement)
{
	char *items = calloc(statement->count + 1, 1);

	if (!items)
		err(EXIT_FAILURE, "%s:%u", path, statement->line);
	qsort_r(items, statement->count, 1, compare_items, statement->name);
	free(items);
}

static void execute(struct statement *statement)
{
	if (statement->verb == SPIN)
		builtin_spin(statement->count);
	else if (statement->verb == SORT)
		builtin_sort(statement);
	else
		for (size_t i = 0; i < statement->count; i++)
			run(statement->name);
}

static size_t find_function(const char *name)
{
	for (size_t i = 0; i < program_length; i++)
		if (program[i].verb == FUNCTION && strcmp(program[i].name, name) == 0)
			return i;
	errx(EXIT_FAILURE, "%s: there is no function %s", path, name);
}

static NATIVE void run(const char *name)
{
	size_t at = find_function(name);
	struct activation self = { innermost, &program[at], program[at].line, 0 };

	self.depth = self.caller ? self.caller->depth + 1 : 0;
	if (self.depth == DEPTH_MAX)
		errx(EXIT_FAILURE, "%s: calls of %s nest too deeply", path, name);

	innermost = &self;
	while (++at < program_length && program[at].verb != FUNCTION) {
		self.line = program[at].line;
		execute(&program[at]);
	}
	innermost = self.caller;
}

static void parse(char *text, unsigned line)
{
	static const char *const verbs[] = { "function", "call", "spin", "sort" };
	static const char blanks[] = " \t\r\n";
	const char *verb = strtok(text, blanks);

	if (!verb || *verb == '#')
		return;
	if (program_length == LINES_MAX)
		errx(EXIT_FAILURE, "%s: more than %d statements", path, LINES_MAX);

	struct statement *s = &program[program_length++];

	while (strcmp(verb, verbs[s->verb]) != 0)
		if (s->verb++ == SORT)
			errx(EXIT_FAILURE, "%s:%u: unknown statement %s", path, line, verb);

	const char *name = s->verb == SPIN ? "" : strtok(NULL, blanks);
	const char *count = s->verb == FUNCTION ? "0" : strtok(NULL, blanks);

	if (!name || strlen(name) >= sizeof(s->name) || !count ||
	    count[strspn(count, "0123456789")])
		errx(EXIT_FAILURE, "%s:%u: bad arguments for %s", path, line, verb);
	memcpy(s->name, name, strlen(name));
	s->count = strtoul(count, NULL, 10);
	s->line = line;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: tiny PROGRAM");
	path = argv[1];

	FILE *file = fopen(path, "r");
	char text[256];

	if (!file)
		err(EXIT_FAILURE, "%s", path);
	for (unsigned line = 1; fgets(text, sizeof(text), file); line++)
		parse(text, line);
	fclose(file);

	if (profd_runtime_register(&runtime) != PROFD_SUCCESS)
		warnx("profiles will show native frames only");
	run("main");
	return EXIT_SUCCESS;
}
