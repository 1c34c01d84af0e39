/* start.c - follows the process through its life: loading, forks and exit. */
#include "agentlib/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <time.h>

#include "agentlib/api.h"
#include "agentlib/next.h"
#include "agentlib/recorder.h"
#include "agentlib/runtimes/runtimes.h"
#include "agentlib/seccomp.h"
#include "agentlib/session.h"
#include "agentlib/system.h"

static struct agent_options options;
static struct recorder file_recorder;

/* Only its address matters. A function of the API would not do, as a non-PIE program that takes
 * its address has a stub of that name. */
void profd_agent_marker(void);

EXPORT void profd_agent_marker(void)
{
}

bool start_is_second_copy(void)
{
	void *first = dlsym(RTLD_DEFAULT, "profd_agent_marker");

	if (!first)
		dlerror();
	return first && first != (void *)profd_agent_marker;
}

static bool expand_path(const char *pattern, char path[static PATH_MAX])
{
	size_t len = 0;

	for (; *pattern && len < PATH_MAX - 32; pattern++) {
		if (pattern[0] == '%' && pattern[1] == 'p') {
			len += (size_t)snprintf(path + len, PATH_MAX - len, "%d", getpid());
			pattern++;
		} else if (pattern[0] == '%' && pattern[1] == 't') {
			time_t now = time(NULL);
			struct tm utc;

			/* Local time would read the zone before the program has set it. */
			len += strftime(path + len, PATH_MAX - len, "%Y%m%d-%H%M%S",
			                gmtime_r(&now, &utc));
			pattern++;
		} else {
			path[len++] = *pattern;
			pattern += pattern[0] == '%' && pattern[1] == '%';
		}
	}
	path[len] = '\0';
	return !*pattern;
}

static const char *explain_failure(int r)
{
	if (r == -ENOENT)
		return "profctl is neither beside the agent nor on PATH";
	if (r == -EXDEV)
		return "this process's children go to another PID namespace. Use unshare --fork";
	return strerror(-r);
}

static void start_file(void)
{
	char path[PATH_MAX];
	int r = expand_path(options.file, path)
	                ? recorder_start(&file_recorder, &options, path, false)
	                : -ENAMETOOLONG;

	/* With -ECONNREFUSED, profctl has given the reason. */
	if (r < 0 && r != -ECONNREFUSED && !options.quiet)
		system_warn("Cannot write %.200s: %s.", path, explain_failure(r));
}

/* Under a seccomp filter we cannot wait; profctl then finishes just after the process. */
__attribute__((destructor)) static void finish_file(void)
{
	if (!seccomp_is_confined())
		recorder_finish(&file_recorder);
}

/* Shells, and Python's forked workers, end without running destructors. */
EXPORT void _exit(int status)
{
	finish_file();
	NEXT(_exit)(status);
	__builtin_unreachable();
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

static void after_fork_in_child(void)
{
	const int saved_errno = errno;
	const bool had_file = file_recorder.owner != 0;

	session_after_fork();
	api_after_fork();
	if (!seccomp_is_confined()) {
		recorder_forget(&file_recorder);
		if (had_file && strstr(options.file, "%p"))
			start_file();
	}
	errno = saved_errno;
}

/* glibc links pthread_atfork statically, as a call of a function that musl lacks. Neither name
 * is imported, so that one build serves both. The library is never unloaded. */
static void watch_forks(void)
{
	typedef void (*fork_handler)(void);
	int (*watch)(fork_handler, fork_handler, fork_handler, void *) =
		dlsym(RTLD_DEFAULT, "__register_atfork");

	if (!watch) {
		dlerror();
		watch = dlsym(RTLD_DEFAULT, "pthread_atfork");
	}
	if (watch)
		watch(NULL, NULL, after_fork_in_child, NULL);
}

int start_from_options(const char *text)
{
	struct agent_options parsed;
	struct agent_options_error error;

	if (start_is_second_copy())
		return PROFD_ERRRUN;

	int result = agent_options_parse(text ? text : "", &parsed, &error) < 0
	                     ? PROFD_ERRUSE
	                     : session_join(SESSION_OPTIONS, &parsed, NULL, &error);
	if (result != PROFD_SUCCESS) {
		if (result != PROFD_ERRRUN && !parsed.quiet)
			system_warn("%s Running without the agent.", error.text);
		return result;
	}

	options = parsed;
	runtimes_discover();
	if (options.file[0])
		start_file();
	return PROFD_SUCCESS;
}

__attribute__((constructor)) static void on_load(void)
{
	const int saved_errno = errno;
	const char *text = secure_getenv("PROFD_AGENT");

	next_resolve();
	watch_forks();
	if (agent_options_enable(text) && !seccomp_is_confined())
		start_from_options(text);
	errno = saved_errno;
}
