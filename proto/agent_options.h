/* agent_options.h - the agent's option string, in async-profiler's grammar. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "proto/agent_block.h"

#define AGENT_OPTIONS_MAX 8192
#define AGENT_MIN_INTERVAL_NS 100000

struct agent_options {
	uint64_t interval_ns; /* 0 selects the host's rate. */
	int signal;           /* 0 is automatic. */
	int wall_signal;      /* 0 is the same as signal. */
	enum agent_event event;
	enum agent_cstack cstack;
	bool nobatch;
	bool monotonic;
	bool quiet;
	const char *format;  /* A static string, or NULL to go by the file's extension. */
	char file[PATH_MAX]; /* With %p and %t still in it; empty for none. */
	char labels[sizeof(((struct agent_settings *)0)->labels)];
};

struct agent_options_error {
	char text[256]; /* Printable, and ends in a full stop or a question mark. */
};

/* Whether PROFD_AGENT's value, which may be NULL, turns the agent on. */
bool agent_options_enable(const char *text);

/* Returns 0, or -EINVAL with the first fault in error; ret->quiet is valid either way. Needs
 * only libc, and allocates nothing. */
int agent_options_parse(const char *text, struct agent_options *ret,
                        struct agent_options_error *error);

/* Why an agent can never use this signal, or NULL if it can. */
const char *agent_signal_unfit(int signal);
