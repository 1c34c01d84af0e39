/* test_parse.c - quantities and names are read as people type them. */
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/human.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "tests/unit/unit.h"

struct row {
	const char *text;
	int result;
	uint64_t value;
};

static void check_rows(int (*parse)(const char *, uint64_t *), const struct row *rows, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;
		int r = parse(rows[i].text, &value);

		if (r != rows[i].result || value != rows[i].value)
			fail_msg("'%s': result %d, value %" PRIu64, rows[i].text, r, value);
	}
}

static int parse_seconds(const char *text, uint64_t *ret)
{
	return parse_duration(text, NS_PER_S, ret);
}

static void durations_take_units_fractions_and_sums(void **state)
{
	static const struct row rows[] = {
		{ "30", 0, 30 * NS_PER_S },
		{ "250ms", 0, 250 * NS_PER_MS },
		{ " 1.5 S\r\n", 0, 1500 * NS_PER_MS },
		{ ".5s", 0, 500 * NS_PER_MS },
		{ "100\u00b5s", 0, 100 * NS_PER_US },
		{ "1h 30min", 0, 5400 * NS_PER_S },
		{ "14 days", 0, NS_PER_S * 14 * 86400 },
		{ "", -EINVAL, 0 },
		{ "-1s", -EINVAL, 0 },
		{ "1h30", -EINVAL, 0 },
		{ "1,5s", -EINVAL, 0 },
		{ "1.2.3s", -EINVAL, 0 },
		{ "3 fortnights", -EINVAL, 0 },
		{ "1000 years", -ERANGE, 0 },
		{ "500y 500y", -ERANGE, 0 },
	};
	uint64_t ns;
	(void)state;

	check_rows(parse_seconds, rows, ARRAY_SIZE(rows));
	assert_int_equal(parse_duration("30", 0, &ns), -EINVAL);
}

static void sizes_follow_coreutils(void **state)
{
	static const struct row rows[] = {
		{ "4096", 0, 4096 },       { "1G", 0, 1 << 30 },        { "1.5 GiB", 0, 3 << 29 },
		{ "500MB", 0, 500000000 }, { "1 gig", -EINVAL, 0 },     { "1G1M", -EINVAL, 0 },
		{ "0x10", -EINVAL, 0 },    { "99999999T", -ERANGE, 0 },
	};
	(void)state;

	check_rows(parse_size, rows, ARRAY_SIZE(rows));
}

static int parse_rate(const char *text, uint64_t *ret)
{
	return parse_frequency(text, 9999, ret);
}

static int parse_byte(const char *text, uint64_t *ret)
{
	return parse_integer(text, 1, 255, ret);
}

static void rates_and_integers_keep_to_their_range(void **state)
{
	static const struct row rates[] = {
		{ "999", 0, 999 },   { "99 Hz", 0, 99 },      { "5kHz", 0, 5000 },
		{ "0", -ERANGE, 0 }, { "10000", -ERANGE, 0 }, { "max", -EINVAL, 0 },
	};
	static const struct row integers[] = {
		{ " 255 ", 0, 255 },  { "010", 0, 10 },      { "256", -ERANGE, 0 },
		{ "-1", -EINVAL, 0 }, { "1.0", -EINVAL, 0 }, { "18446744073709551617", -ERANGE, 0 },
	};
	(void)state;

	check_rows(parse_rate, rates, ARRAY_SIZE(rates));
	check_rows(parse_byte, integers, ARRAY_SIZE(integers));
}

static void the_nearest_name_is_the_one_that_was_meant(void **state)
{
	static const char *const names[] = { "grep", "frequency", "format", "unit", "until" };
	static const char *const rows[][2] = {
		{ "frequncy", "frequency" }, { "fromat", "format" }, { "freq", "frequency" },
		{ "UNIT", "unit" },          { "untill", "until" },
	};
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		assert_string_equal(suggest_nearest(rows[i][0], names, ARRAY_SIZE(names)),
		                    rows[i][1]);
}

static void quantities_are_written_for_people(void **state)
{
	(void)state;

	assert_string_equal(human_count(999).text, "999");
	assert_string_equal(human_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(human_size(1536).text, "1.5 KiB");
	assert_string_equal(human_duration(250 * NS_PER_MS).text, "250 ms");
	assert_string_equal(human_duration(12000 * NS_PER_S).text, "3h 20m");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_take_units_fractions_and_sums),
		cmocka_unit_test(sizes_follow_coreutils),
		cmocka_unit_test(rates_and_integers_keep_to_their_range),
		cmocka_unit_test(the_nearest_name_is_the_one_that_was_meant),
		cmocka_unit_test(quantities_are_written_for_people),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
