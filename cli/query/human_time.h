/* human_time.h - reads and prints points in time as people write them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Takes "10m", "1h 30min ago", "now", "14:05", "yesterday 3pm", "2026-03-01 14:05", RFC 3339 and
 * "@EPOCH", in local time unless a zone is given. Times are nanoseconds since the epoch. On
 * -EINVAL, *why is a static sentence that says what is wrong or ambiguous. */
int human_time_parse(const char *text, uint64_t now_ns, uint64_t *ret, const char **why);

struct human_text {
	char text[40];
};

struct human_text human_time(uint64_t wall_ns);         /* "2026-03-01 14:05:09", local. */
struct human_text human_duration(uint64_t duration_ns); /* "850 ms", "12.3 s", "2 h 05 min" */
