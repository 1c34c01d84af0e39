/* scan.h - runs a query over recordings: files, the history, the fleet or a live stream.
 *
 * A scan fills a profile and, if it has a sink, shows it every selected event on the way:
 *
 *	scan_new(&query, NULL, &scan);
 *	scan_sources(scan, files, file_count);
 *	scan_finish(scan);
 *	... scan_profile(scan) ...
 *
 * A scan logs warnings about damage. After a failure, scan_error has the message to show. */
#pragma once

#include "cli/query/profile.h"
#include "cli/query/query.h"
#include "proto/recording_reader.h"

struct timeline;

/* The fleet gives sums, not single events. It calls a sink's event, without times, only for the
 * owners below, or to give a sink that is wall_only each thread's waits. It never calls block. */
struct scan_sums {
	struct timeline *timeline; /* It fills this in, and leaves stacks out of the profile. */
	size_t series_max;         /* What timeline_finish will be given. */
	bool owners;               /* An event for each host, service, process and label set. */
};

/* Any callback may be NULL. A negative errno from one ends the scan. */
struct scan_sink {
	/* Events are in order of time within a block, but a wait is stored when it ends. */
	int (*event)(void *userdata, const struct profile *p, const struct profile_event *event);
	/* After its events, each block that the range touches, as it is stored but cut to that
	 * range and with the selected samples only. */
	int (*block)(void *userdata, const struct recording_block *block);
	void *userdata;
	bool addresses; /* Keep frames apart by file, address and line, not only by name. */
	bool wall_only; /* Do not call event for CPU samples. */
	bool all_kinds; /* Unless the query names an event, take CPU and wall samples alike. */
	struct scan_sums sums;
};

struct scan;

/* The query must outlive the scan. The sink is copied and may be NULL. */
int scan_new(const struct query *q, const struct scan_sink *sink, struct scan **ret);
void scan_free(struct scan *s);
DEFINE_CLEANUP(struct scan *, scan_free)

/* "-" is standard input. A damaged file gives what is readable; a foreign one is -EBADMSG. */
int scan_file(struct scan *s, const char *path);

/* The history within the query's range (see query_default_range). If that reaches the present,
 * a running daemon is first asked to flush. */
int scan_history(struct scan *s);

/* The history of all hosts, from ClickHouse. It must be the scan's only input. */
int scan_fleet(struct scan *s, struct fleet_client *fleet);

/* The files. If there are none, the query's fleet, or else the history. */
int scan_sources(struct scan *s, char *const *paths, size_t count);

/* The next bytes of a live stream, cut anywhere. */
int scan_feed(struct scan *s, const void *data, size_t len);

/* Ends the input and finishes the profile. */
int scan_finish(struct scan *s);

/* The scan owns it. A live view may call profile_finish on it between feeds. */
struct profile *scan_profile(const struct scan *s);

/* Whole sentences, valid until the next call on the scan. */
const char *scan_error(const struct scan *s);
/* Why nothing was selected, and what there is instead. */
const char *scan_explain_empty(struct scan *s);

/* For a scan's owner: sets scan_error for a negative errno from writing, and passes it on. */
int scan_fail_output(struct scan *s, int error);
