/* test_kernel_check.c - which kernels are refused. */
#include "proto/kernel_check.h"
#include "tests/unit/unit.h"

static void kernels_that_may_freeze_are_told_from_their_neighbours(void **state)
{
	static const struct {
		const char *release, *version;
		enum kernel_verdict verdict;
	} rows[] = {
		{ "5.15.0-91-generic", "#101-Ubuntu SMP", KERNEL_TOO_OLD },
		{ "5.19.17", "#1", KERNEL_TOO_OLD },
		{ "6.0.19", "#1", KERNEL_TOO_OLD },
		{ "6.1.35", "#1", KERNEL_MAY_FREEZE },
		{ "6.1.36", "#1", KERNEL_FIT },
		{ "6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", KERNEL_MAY_FREEZE },
		{ "6.1.0-18-amd64", "#1 SMP Debian 6.1.76-1 (2024-02-01)", KERNEL_FIT },
		{ "6.1.0", "#1 built on Debian 12.2", KERNEL_MAY_FREEZE },
		{ "6.2.16", "#1", KERNEL_MAY_FREEZE },
		{ "6.3.9", "#1", KERNEL_MAY_FREEZE },
		{ "6.3.10", "#1", KERNEL_FIT },
		{ "6.12-rc1", "#1", KERNEL_FIT },
		{ "7.0.0", "#1", KERNEL_FIT },
	};
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (kernel_judge(rows[i].release, rows[i].version, true) != rows[i].verdict)
			fail_msg("%s %s", rows[i].release, rows[i].version);
	assert_int_equal(kernel_judge("6.12.0", "#1", false), KERNEL_WITHOUT_BTF);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_that_may_freeze_are_told_from_their_neighbours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
