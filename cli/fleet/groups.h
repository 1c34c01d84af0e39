/* groups.h - has the fleet sum the selected samples, in groups that agree in some columns. */
#pragma once

#include "cli/fleet/dictionary.h"

/* What tells groups apart. What is left out reads as 0 or "". */
enum fleet_detail {
	FLEET_HOST = 1 << 0,
	FLEET_UNIT = 1 << 1,
	FLEET_CONTAINER = 1 << 2,
	FLEET_PROCESS = 1 << 3,
	FLEET_PID = 1 << 4,
	FLEET_THREAD = 1 << 5,
	FLEET_KIND = 1 << 6,
	FLEET_BY_LABELS = 1 << 7, /* Those that the query's --by names. */
	FLEET_ALL_LABELS = 1 << 8,
	FLEET_STACK = 1 << 9,
	FLEET_ADDRESS = 1 << 10,
	FLEET_WAKER = 1 << 11,
};

struct fleet_group {
	struct recording_sample sample; /* Only the ids of the dictionary, and the kind. */
	struct profile_value value;
	uint64_t stack_id; /* The fleet's own. */
	uint64_t address;
	uint64_t waker_address;
	uint32_t host;
};

/* A zeroed one is empty. */
struct fleet_groups {
	struct fleet_group *items; /* The most time first. */
	size_t count;
	size_t capacity;
	struct fleet_dictionary *dictionary;
	struct recording_segment *segment; /* What the ids refer to. */
};

/* Suits CLEANUP. */
void fleet_groups_release(struct fleet_groups *g);

/* Sums the rows that meet the condition. details has bits of enum fleet_detail. */
int fleet_read_groups(struct fleet_reading *f, const struct buffer *condition, unsigned details,
                      struct fleet_groups *g);
