/* parse.c - reads numbers, durations and sizes as people type them. */
#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/macros.h"

#define BILLION UINT64_C(1000000000)
#define NS_PER_HOUR (3600 * NS_PER_S)

struct unit {
	uint64_t scale;
	const char *names[6];
};

static const struct unit time_units[] = {
	{ 1, { "ns", "nsec", "nanosecond", "nanoseconds" } },
	{ NS_PER_US, { "us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds" } },
	{ NS_PER_MS, { "ms", "msec", "millisecond", "milliseconds" } },
	{ NS_PER_S, { "s", "sec", "secs", "second", "seconds" } },
	{ 60 * NS_PER_S, { "m", "min", "mins", "minute", "minutes" } },
	{ NS_PER_HOUR, { "h", "hr", "hrs", "hour", "hours" } },
	{ NS_PER_HOUR * 24, { "d", "day", "days" } },
	{ NS_PER_HOUR * 24 * 7, { "w", "week", "weeks" } },
	{ NS_PER_HOUR * 24 * 365, { "y", "year", "years" } },
	{ 0 },
};

static const struct unit size_units[] = {
	{ 1, { "", "b", "byte", "bytes" } },
	{ UINT64_C(1) << 10, { "k", "ki", "kib" } },
	{ UINT64_C(1) << 20, { "m", "mi", "mib" } },
	{ UINT64_C(1) << 30, { "g", "gi", "gib" } },
	{ UINT64_C(1) << 40, { "t", "ti", "tib" } },
	{ 1000, { "kb" } },
	{ 1000000, { "mb" } },
	{ BILLION, { "gb" } },
	{ 1000 * BILLION, { "tb" } },
	{ 0 },
};

static const struct unit frequency_units[] = {
	{ 1, { "", "hz" } },
	{ 1000, { "k", "khz" } },
	{ 0 },
};

static const struct unit percent_units[] = { { BILLION / 100, { "", "%" } }, { 0 } };

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static const char *skip_blanks(const char *p)
{
	while (isspace((unsigned char)*p))
		p++;
	return p;
}

static int take_digits(const char **p, uint64_t *ret)
{
	uint64_t value = 0;

	if (!is_digit(**p))
		return -EINVAL;
	for (; is_digit(**p); (*p)++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, **p - '0', &value))
			return -ERANGE;
	*ret = value;
	return 0;
}

/* What follows a decimal point, in billionths; 0 if there is no point. */
static uint64_t take_fraction(const char **p)
{
	uint64_t billionths = 0;

	if (**p != '.' || !is_digit((*p)[1]))
		return 0;
	(*p)++;
	for (uint64_t place = BILLION / 10; is_digit(**p); (*p)++, place /= 10)
		billionths += place * (uint64_t)(**p - '0');
	return billionths;
}

/* The scale of the unit named next; 0 if there is none of that name. */
static uint64_t take_unit(const char **p, const struct unit *units)
{
	const char *name = skip_blanks(*p);
	size_t len = strcspn(name, "0123456789. \t\r\n");

	*p = skip_blanks(name + len);
	for (; units->scale; units++)
		for (size_t i = 0; i < ARRAY_SIZE(units->names) && units->names[i]; i++)
			if (strlen(units->names[i]) == len &&
			    strncasecmp(units->names[i], name, len) == 0)
				return units->scale;
	return 0;
}

static int take_quantity(const char **p, const struct unit *units, uint64_t *ret)
{
	uint64_t whole = 0;

	*p = skip_blanks(*p);
	if (**p != '.' || !is_digit((*p)[1])) {
		int r = take_digits(p, &whole);
		if (r < 0)
			return r;
	}
	uint64_t billionths = take_fraction(p);
	uint64_t scale = take_unit(p, units);
	if (!scale)
		return -EINVAL;

	__uint128_t value = (__uint128_t)whole * scale + (__uint128_t)billionths * scale / BILLION;
	if (value > UINT64_MAX)
		return -ERANGE;
	*ret = (uint64_t)value;
	return 0;
}

static int parse_quantity(const char *text, const struct unit *units, uint64_t *ret)
{
	uint64_t value;
	int r = take_quantity(&text, units, &value);
	if (r < 0)
		return r;
	if (*text)
		return -EINVAL;
	*ret = value;
	return 0;
}

int parse_integer(const char *text, uint64_t min, uint64_t max, uint64_t *ret)
{
	uint64_t value;

	text = skip_blanks(text);
	int r = take_digits(&text, &value);
	if (r < 0)
		return r;
	if (*skip_blanks(text))
		return -EINVAL;
	if (value < min || value > max)
		return -ERANGE;
	*ret = value;
	return 0;
}

int parse_duration(const char *text, uint64_t bare_unit_ns, uint64_t *ret_ns)
{
	const struct unit bare[] = { { bare_unit_ns, { "" } }, { 0 } };
	uint64_t total_ns = 0;

	int r = parse_quantity(text, bare, ret_ns);
	if (r != -EINVAL)
		return r;

	do {
		uint64_t part_ns;

		r = take_quantity(&text, time_units, &part_ns);
		if (r < 0)
			return r;
		if (__builtin_add_overflow(total_ns, part_ns, &total_ns))
			return -ERANGE;
	} while (*text);
	*ret_ns = total_ns;
	return 0;
}

int parse_size(const char *text, uint64_t *ret_bytes)
{
	return parse_quantity(text, size_units, ret_bytes);
}

int parse_frequency(const char *text, uint64_t max_hz, uint64_t *ret_hz)
{
	uint64_t hz;
	int r = parse_quantity(text, frequency_units, &hz);
	if (r < 0)
		return r;
	if (hz < 1 || hz > max_hz)
		return -ERANGE;
	*ret_hz = hz;
	return 0;
}

int parse_percent(const char *text, double *ret_fraction)
{
	uint64_t billionths;
	int r = parse_quantity(text, percent_units, &billionths);
	if (r < 0)
		return r;
	*ret_fraction = (double)billionths / (double)BILLION;
	return 0;
}
