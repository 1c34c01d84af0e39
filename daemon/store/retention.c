/* retention.c - decides which segments have to go, whatever the wall clock has done. */
#include "daemon/store/retention.h"

static uint64_t seconds_between(uint64_t earlier, uint64_t later)
{
	return later > earlier ? later - earlier : 0;
}

/* The time since the segment was last written. In doubt it errs on the young side. */
static uint64_t age_s(const struct history_segment *segment, const struct history_segment *next,
                      const struct retention_clock *now)
{
	/* It ended when the next began, or sooner if the daemon was down in between. */
	if (segment->boot == now->boot) {
		uint64_t end_s = segment->boottime_s + HISTORY_SEGMENT_MAX_NS / NS_PER_S;

		if (next->boot == now->boot)
			end_s = MIN(end_s, next->boottime_s);
		return seconds_between(end_s, now->boottime_s);
	}

	/* Only the wall clock spans a reboot. Steps forward since the store was opened do not
	 * count, and whatever it says, the segment is older than this boot. */
	uint64_t wall_s = MIN(now->wall_s, now->boot_wall_s + now->boottime_s);
	return MAX(seconds_between(segment->modified_s, wall_s), now->boottime_s);
}

size_t retention_excess(const struct history_segment *segments, size_t count,
                        const struct store_limits *limits, const struct retention_clock *now)
{
	uint64_t bytes = 0;
	size_t excess = 0;

	for (size_t i = 0; i < count; i++)
		bytes += segments[i].bytes;
	for (; excess + 1 < count; excess++) {
		const struct history_segment *oldest = &segments[excess];

		if (bytes <= limits->size_bytes &&
		    age_s(oldest, oldest + 1, now) <= limits->age_ns / NS_PER_S)
			break;
		bytes -= oldest->bytes;
	}
	return excess;
}
