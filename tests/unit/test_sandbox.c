/* test_sandbox.c - what the indexer's sandbox allows, and how it ends a child that misbehaves. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/workers/sandbox.h"
#include "tests/unit/pool.h"

#define MIB (1 << 20)

static int given_fd, other_fd;

static int result_of(long value)
{
	return value < 0 ? -errno : 0;
}

static int writes_given(void *unused)
{
	(void)unused;
	return result_of(pwrite(given_fd, "x", 1, 0));
}

static int writes_other(void *unused)
{
	(void)unused;
	return result_of(pwrite(other_fd, "x", 1, 0));
}

static int writes_far(void *unused)
{
	(void)unused;
	return result_of(pwrite(given_fd, "x", 1, 2 * MIB));
}

static int opens(void *unused)
{
	(void)unused;
	return result_of(open("/dev/null", O_RDONLY));
}

static int makes_socket(void *unused)
{
	(void)unused;
	return result_of(socket(AF_UNIX, SOCK_STREAM, 0));
}

static int signals(void *unused)
{
	(void)unused;
	return result_of(kill(0, 0));
}

static int takes_memory(void *unused)
{
	(void)unused;
	return result_of(
		(long)mmap(NULL, 256 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static int crashes(void *unused)
{
	(void)unused;
	__asm__ volatile("ud2");
	return 0;
}

static int hangs(void *unused)
{
	for (volatile bool forever = true; forever;)
		(void)unused;
	return 0;
}

static int run_sandboxed(int (*run)(void *), uint64_t time_limit_ns)
{
	return sandbox_run(
		&(struct sandbox_spec){ run, NULL, &given_fd, 1, 64 * MIB, MIB, time_limit_ns });
}

static void the_child_can_only_use_what_it_was_given(void **state)
{
	static const struct {
		const char *label;
		int (*run)(void *);
		int result;
	} rows[] = {
		{ "its output", writes_given, 0 },
		{ "another descriptor", writes_other, -EBADF },
		{ "too much output", writes_far, -EFBIG },
		{ "open", opens, -EPERM },
		{ "socket", makes_socket, -EPERM },
		{ "kill", signals, -EPERM },
		{ "too much memory", takes_memory, -ENOMEM },
	};
	(void)state;

	given_fd = memfd_create("given", 0);
	other_fd = memfd_create("other", 0);
	signal(SIGXFSZ, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		int r = run_sandboxed(rows[i].run, 60 * NS_PER_S);

		if (r != rows[i].result)
			fail_msg("%s: %d", rows[i].label, r);
		if (rows[i].run(NULL) != 0)
			fail_msg("%s: also fails outside the sandbox", rows[i].label);
	}
}

static void a_crash_or_a_hang_is_reported(void **state)
{
	(void)state;
	signal(SIGILL, SIG_DFL); /* cmocka catches it. */
	assert_int_equal(run_sandboxed(crashes, 60 * NS_PER_S), -ECHILD);
	assert_int_equal(run_sandboxed(hangs, 100 * NS_PER_MS), -ETIMEDOUT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_child_can_only_use_what_it_was_given),
		cmocka_unit_test(a_crash_or_a_hang_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
