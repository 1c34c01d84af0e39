/* test_agent_options.c - the option string, and the packed labels that it fills. */
#include <errno.h>
#include <signal.h>

#include "proto/agent_labels.h"
#include "proto/agent_options.h"
#include "tests/unit/unit.h"

static struct agent_options options;
static struct agent_options_error error;

static void async_profilers_string_is_taken_as_it_stands(void **state)
{
	(void)state;
	assert_int_equal(0, agent_options_parse("start,jfr,clock=m,event=wall,nobatch,cstack=n,"
	                                        "interval=50ms,file=x.jfr",
	                                        &options, &error));
	assert_string_equal(options.format, "jfr");
	assert_string_equal(options.file, "x.jfr");
	assert_true(options.monotonic && options.nobatch && !options.quiet);
	assert_int_equal(options.event, AGENT_EVENT_WALL);
	assert_int_equal(options.cstack, AGENT_CSTACK_NO);
	assert_int_equal(options.interval_ns, 50000000);
}

static void signals_are_read_as_people_write_them(void **state)
{
	static const struct {
		const char *text;
		int signal;
		int wall_signal;
	} rows[] = {
		{ "1", 0, 0 },
		{ "signal=auto", 0, 0 },
		{ "signal=36/37", 36, 37 },
		{ " Signal = SIGRTMIN + 2 ,\r\n", 36, 0 },
		{ "signal=rtmax-4/SIGRTMAX", 60, 64 },
		{ "signal=urg", SIGURG, 0 },
		{ "signal=36/37,signal=SIGPROF", SIGPROF, 0 },
	};
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (agent_options_parse(rows[i].text, &options, &error) != 0 ||
		    options.signal != rows[i].signal || options.wall_signal != rows[i].wall_signal)
			fail_msg("%s: %d/%d %s", rows[i].text, options.signal, options.wall_signal,
			         error.text);
}

static void a_fault_is_named(void **state)
{
	static const struct {
		const char *text;
		const char *message;
	} rows[] = {
		{ "signl=36", "Did you mean \"signal\"?" },
		{ "signal=0", "1 to 64" },
		{ "signal=SIGRTMIN+40", "1 to 64" },
		{ "signal=11", "another job" },
		{ "signal=33", "C library" },
		{ "signal=36/", "expected auto" },
		{ "interval=10", "nanoseconds" },
		{ "interval=soon", "such as 10ms" },
		{ "event=alloc", "cpu or wall" },
		{ "label=version", "KEY:VALUE" },
		{ "file=", "needs a value" },
		{ "quiet=1", "takes no value" },
		{ "jfr", "needs file=PATH" },
		{ "\033[2J", "\"?[2J\"" },
	};
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (agent_options_parse(rows[i].text, &options, &error) != -EINVAL ||
		    !strstr(error.text, rows[i].message))
			fail_msg("%s: %s", rows[i].text, error.text);
}

static void labels_stay_sorted_and_padded_with_zeroes(void **state)
{
	char list[16] = { 0 };
	(void)state;

	assert_true(agent_labels_set(list, sizeof(list), "b", "long"));
	assert_true(agent_labels_set(list, sizeof(list), "a", "123456"));
	assert_memory_equal(list, "a\000123456\0b\0long", sizeof(list));
	assert_false(agent_labels_set(list, sizeof(list), "b", "longer"));
	assert_memory_equal(list, "a\000123456\0b\0long", sizeof(list));
	assert_true(agent_labels_set(list, sizeof(list), "a", NULL));
	assert_true(agent_labels_set(list, sizeof(list), "b", "x"));
	assert_memory_equal(list, ((char[16]){ "b\0x" }), sizeof(list));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(async_profilers_string_is_taken_as_it_stands),
		cmocka_unit_test(signals_are_read_as_people_write_them),
		cmocka_unit_test(a_fault_is_named),
		cmocka_unit_test(labels_stay_sorted_and_padded_with_zeroes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
