/* log.c - one-line messages for the person who must act, on stderr or in the journal. */
#include "base/log.h"

#include <errno.h>

#include "base/text.h"

static void write_to_stderr(int priority, const char *message)
{
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
	        priority == LOG_WARNING ? "warning: " : "", message);
}

static void (*current_sink)(int, const char *) = write_to_stderr;

void log_set_sink(void (*sink)(int priority, const char *message))
{
	current_sink = sink ? sink : write_to_stderr;
}

void log_message(int priority, const char *format, ...)
{
	int saved_errno = errno;
	char message[2048];
	va_list args;

	if (priority == LOG_DEBUG && !getenv("PROFD_DEBUG"))
		return;

	va_start(args, format);
	int len = vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	/* Messages quote names that a profiled process chose. */
	text_make_printable(message, MIN((size_t)MAX(len, 0), sizeof(message) - 1));
	current_sink(priority, message);
	errno = saved_errno;
}
