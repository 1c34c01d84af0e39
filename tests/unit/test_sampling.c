/* test_sampling.c - the arithmetic of rates, and the names that a cgroup gives. */
#include "tests/unit/unit.h"

#include <string.h>

#include "daemon/capture/budget.h"
#include "daemon/process/cgroups.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void thinning_keeps_the_total_time(void **state)
{
	static const uint64_t periods[] = { 1001001, 1500000, 2002002, 10101010, 52631578 };
	const uint64_t tick = 1001001, total = tick * 100000;
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(periods); i++) {
		uint64_t kept = 0;

		for (uint64_t phase = tick; phase <= total; phase += tick)
			kept += sample_is_due(phase, tick, periods[i]) ? periods[i] : 0;
		assert_in_range(kept, total - periods[i], total);
	}
}

static void the_rate_follows_the_budget(void **state)
{
	static const struct {
		const char *label;
		uint32_t current, expected;
		double cost, limit;
	} rows[] = {
		{ "control: within the budget", 100, 100, 0.005, 0.01 },
		{ "four times over", 100, 25, 0.032, 0.01 },
		{ "never below 1 Hz", 2, 1, 0.9, 0.01 },
		{ "just under stays put", 25, 25, 0.008, 0.01 },
		{ "well under doubles", 25, 50, 0.001, 0.01 },
		{ "never above the config", 80, 100, 0.001, 0.01 },
		{ "no limit", 25, 100, 0.9, 0 },
	};
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		uint32_t hz =
			budget_next_frequency(rows[i].current, 100, rows[i].cost, rows[i].limit);

		if (hz != rows[i].expected)
			fail_msg("%s: %u Hz", rows[i].label, hz);
	}
}

static void a_cgroup_names_its_unit_and_container(void **state)
{
	static const struct {
		const char *names[3], *unit, *container;
	} rows[] = {
		{ { "nginx.service", "system.slice", "" }, "nginx.service", "" },
		{ { "docker-" ID ".scope", "system.slice", "" }, "docker-" ID ".scope", ID },
		{ { ID, "docker", "" }, "", ID },
		{ { "libpod-conmon-" ID ".scope", "machine.slice", "" },
		  "libpod-conmon-" ID ".scope",
		  "" },
		{ { "sshd.service", "user@1000.service", "user.slice" }, "user@1000.service", "" },
		{ { ID "0", "", "" }, "", "" },
	};
	struct cgroups all = { 0 };
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct cgroup_record record = { .depth = 3, .id = i };

		for (size_t level = 0; level < record.depth; level++)
			snprintf(record.names[level], CGROUP_NAME_BYTES, "%s",
			         rows[i].names[level]);
		cgroups_add(&all, &record);
		assert_string_equal(cgroups_find(&all, i).unit, rows[i].unit);
		assert_string_equal(cgroups_find(&all, i).container, rows[i].container);
	}
	cgroups_release(&all);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(thinning_keeps_the_total_time),
		cmocka_unit_test(the_rate_follows_the_budget),
		cmocka_unit_test(a_cgroup_names_its_unit_and_container),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
