/* retention.h - decides which segments have to go, whatever the wall clock has done. */
#pragma once

#include "daemon/store/store.h"
#include "proto/history.h"

struct retention_clock {
	uint32_t boot;
	uint64_t boottime_s;
	uint64_t wall_s;
	uint64_t boot_wall_s; /* wall_s minus boottime_s when the store was opened. */
};

/* How many of the oldest segments exceed the limits. The newest is never among them. */
size_t retention_excess(const struct history_segment *segments, size_t count,
                        const struct store_limits *limits, const struct retention_clock *now);
