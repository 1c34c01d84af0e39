/* query.h - which samples a person asked for, and how to arrange them.
 *
 * A zeroed query selects everything. Options are set by name, so a command line, a URL and a
 * test all parse alike. Values of one selector are alternatives; different selectors, and labels
 * with different keys, must all hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct fleet_client;

struct query_values {
	char **items;
	size_t count;
	size_t capacity;
};

enum query_event {
	QUERY_EVENT_RECORDED, /* Whichever the first recording was made for. */
	QUERY_EVENT_CPU,
	QUERY_EVENT_WALL,
};

struct query {
	uint64_t since_ns;              /* Since the epoch, inclusive; 0 leaves that end open. */
	uint64_t until_ns;              /* Exclusive. */
	struct query_values pids, tids; /* Checked to be decimal numbers. */
	struct query_values comms;      /* Match the process's name or the thread's. */
	struct query_values units;      /* "nginx" also matches "nginx.service". */
	struct query_values containers; /* Prefixes of the id. */
	struct query_values hosts;
	struct query_values labels; /* As in struct label_pattern: the sample's, else the host's. */
	struct query_values trace_ids; /* 32 lower-case hex digits. */
	struct query_values greps;     /* Parts of a frame's name. */
	struct query_values by;        /* pid, thread, unit, container, host, state or a label. */
	struct query_values debug_dirs;
	enum query_event event;
	bool lines;     /* Add source lines and inlined calls. */
	bool native;    /* Show an interpreter's dispatch frames. */
	bool leaf;      /* Keep only the innermost frame of each stack. */
	bool total;     /* Show nanoseconds instead of counts. */
	bool nobatch;   /* One event per interval of a wait. */
	bool hide_idle; /* Leave out threads that never ran. */
	bool monotonic; /* Outputs give CLOCK_MONOTONIC instead of wall times. */

	struct fleet_client *fleet; /* If set, it takes the place of the history. Borrowed. */

	uint64_t until_next_ns; /* If --until had no date: the same time a day later. */
	uint64_t now_ns;        /* What relative times count from; 0 is set to now at first use. */
	char error[320];        /* After a failure: a whole sentence for the person who typed it. */
};

/* KEY=VALUE, or KEY!=VALUE for all other samples. A label that is absent has the value "". */
struct label_pattern {
	const char *key; /* Not terminated. */
	size_t key_len;
	const char *value;
	bool negated;
};

/* Takes one of a query's labels. */
struct label_pattern label_pattern_parse(const char *text);

/* Whether both list values for one key: alternatives, or else exceptions. */
bool label_patterns_go_together(struct label_pattern a, struct label_pattern b);

/* Frees what the query holds and leaves it empty. Suits CLEANUP. */
void query_release(struct query *q);

/* Sets the option with that long name: since, until, pid, tid, comm, unit, container, host,
 * label, trace-id, grep, by, event, clock, debug-dir, or one of the switches lines, native, leaf,
 * total, nobatch and hide-idle, whose value is NULL, "1" or "0". pid, tid and by take lists with
 * commas. Returns -ENOENT for any other name and -EINVAL for a bad value; both fill in error. */
int query_set(struct query *q, const char *name, const char *value);

/* Call after the last query_set. -EINVAL, with error, if the options contradict each other. */
int query_check(struct query *q);

/* If no start was given, starts the range 15 minutes before its end. */
void query_default_range(struct query *q);
