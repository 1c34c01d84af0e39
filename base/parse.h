/* parse.h - reads numbers, durations and sizes as people type them.
 *
 * Blanks around the number and its unit are ignored, and so is the unit's case. Each function
 * returns 0, -EINVAL for text that it cannot read or -ERANGE, and logs nothing. */
#pragma once

#include <stdint.h>

/* Decimal digits, for a value from min to max. */
int parse_integer(const char *text, uint64_t min, uint64_t max, uint64_t *ret);

/* "250ms", "1.5 s", "1h30m", "14 days". A bare number counts bare_unit_ns, and is refused if
 * that is 0. */
int parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ret_ns);

/* "4096", "1G", "1.5 GiB", "500MB". K and KiB are 1024 bytes and KB is 1000, as in coreutils. */
int parse_size(const char *text, uint64_t *ret_bytes);

/* "999", "999Hz", "5 kHz", for a rate from 1 to max_hz. */
int parse_frequency(const char *text, uint64_t max_hz, uint64_t *ret_hz);

/* "10%" and "10" both give 0.1. */
int parse_percent(const char *text, double *ret_fraction);
