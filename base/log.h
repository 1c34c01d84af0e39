/* log.h - one-line messages for the person who must act, on stderr or in the journal. */
#pragma once

#include <stdarg.h>
#include <syslog.h>

#include "base/macros.h"

/* Sends messages, made printable, to sink instead of stderr. NULL goes back to stderr. */
void log_set_sink(void (*sink)(int priority, const char *message));

/* LOG_DEBUG is dropped unless PROFD_DEBUG is set. Keeps errno. */
void log_message(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)

/* Logs an error and yields the negative errno r: return log_failure(r, "Cannot ..."); */
#define log_failure(r, ...)                                                                        \
	({                                                                                         \
		int failure_ = (r);                                                                \
		log_error(__VA_ARGS__);                                                            \
		failure_;                                                                          \
	})
