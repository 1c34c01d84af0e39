/* human_time.h - reads points in time as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes "10m", "1h 30min ago", "now", "14:05", "yesterday 3pm", "2026-03-01 14:05", RFC 3339 and
 * "@EPOCH", in local time unless a zone is given. Times are nanoseconds since the epoch. On
 * -EINVAL, *why is a static sentence that says what is wrong or ambiguous. */
int human_time_parse(const char *text, uint64_t now_ns, uint64_t *ret, const char **why);

/* Whether text is a time of day alone. That means its latest occurrence up to now. */
bool human_time_lacks_date(const char *text);
