/* test_store.c - the store keeps to its limits, and survives a disk that refuses it. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "daemon/store/retention.h"

#define HOUR_S UINT64_C(3600)
#define BOOT_WALL_S UINT64_C(1700000000)

static const struct store_limits roomy = { UINT64_C(1) << 30, 24 * HOUR_S *NS_PER_S };
static const char block[1000];
static char directory[32];

static int make_directory(void **state)
{
	(void)state;
	snprintf(directory, sizeof(directory), "/tmp/profd-store-XXXXXX");
	return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	(void)st;
	(void)type;
	(void)ftw;
	return remove(path);
}

static void remove_tree(const char *path)
{
	assert_int_equal(nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static int remove_directory(void **state)
{
	(void)state;
	remove_tree(directory);
	return chdir("/");
}

static struct store *open_store(const struct store_limits *limits)
{
	struct store *s = NULL;

	assert_int_equal(store_new("var/state", limits, &s), 0);
	return s;
}

static uint64_t bytes_on_disk(void)
{
	CLEANUP(closep) int fd = open("var/state/history", O_RDONLY | O_CLOEXEC);
	CLEANUP(freep) struct history_segment *segments = NULL;
	uint64_t bytes = 0;
	size_t count = 0;

	assert_int_equal(history_list(fd, &segments, &count), 0);
	for (size_t i = 0; i < count; i++)
		bytes += segments[i].bytes;
	return bytes;
}

static void the_size_limit_holds_and_spares_other_files(void **state)
{
	const struct store_limits limits = { 32 * sizeof(block), roomy.age_ns };
	CLEANUP(store_freep) struct store *s = open_store(&limits);
	(void)state;

	close(creat("var/state/history/1-notes.profd", 0600));
	for (int i = 0; i < 100; i++) {
		assert_int_equal(store_append(s, block, sizeof(block)), 0);
		if (store_should_rotate(s))
			store_end_segment(s);
		assert_true(bytes_on_disk() <= limits.size_bytes);
	}
	assert_true(bytes_on_disk() >= limits.size_bytes * 7 / 8);
	assert_int_equal(store_status(s).bytes, bytes_on_disk());
	assert_int_equal(access("var/state/history/1-notes.profd", F_OK), 0);

	store_set_limits(s, &(struct store_limits){ 1, roomy.age_ns });
	assert_int_equal(store_status(s).segments, 1);
}

static void age_does_not_follow_a_stepped_clock(void **state)
{
	/* One segment of an earlier boot, which ended 1 h before this one began, and two of this
	 * boot, of which the first ended after 10 minutes. */
	static const struct history_segment segments[] = {
		{ .boot = 1, .modified_s = BOOT_WALL_S - HOUR_S },
		{ .boot = 2, .boottime_s = 0, .modified_s = BOOT_WALL_S + 600 },
		{ .boot = 2, .boottime_s = 600, .modified_s = BOOT_WALL_S + 700 },
	};
	static const struct {
		const char *label;
		uint64_t uptime_h;
		int64_t step_h;
		size_t expired;
	} rows[] = {
		{ "young", 1, 0, 0 },
		{ "control: the oldest is over the limit", 3, 0, 1 },
		{ "control: all are, but the newest stays", 9, 0, 2 },
		{ "a step forward expires nothing", 1, 1000, 0 },
		{ "a step back keeps nothing for ever", 9, -1000, 2 },
	};
	const struct store_limits limits = { roomy.size_bytes, 3 * HOUR_S * NS_PER_S };
	(void)state;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		uint64_t uptime_s = rows[i].uptime_h * HOUR_S;
		const struct retention_clock now = {
			.boot = 2,
			.boottime_s = uptime_s,
			.wall_s = BOOT_WALL_S + uptime_s + (uint64_t)rows[i].step_h * HOUR_S,
			.boot_wall_s = BOOT_WALL_S,
		};
		size_t expired = retention_excess(segments, ARRAY_SIZE(segments), &limits, &now);

		if (expired != rows[i].expired)
			fail_msg("%s: %zu expired", rows[i].label, expired);
	}
}

static int open_in_another_process(void)
{
	int status = 0;
	pid_t pid = fork();

	if (pid == 0) {
		struct store *s = NULL;

		_exit(-store_new("var/state", &roomy, &s));
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return -WEXITSTATUS(status);
}

static void a_second_daemon_is_refused_until_the_first_ends(void **state)
{
	struct store *s = open_store(&roomy);
	(void)state;

	assert_int_equal(open_in_another_process(), -EBUSY);
	store_free(s);
	assert_int_equal(open_in_another_process(), 0);
}

static void a_partial_write_is_taken_back(void **state)
{
	CLEANUP(store_freep) struct store *s = open_store(&roomy);
	struct rlimit usual;
	(void)state;

	assert_int_equal(store_append(s, block, sizeof(block)), 0);
	getrlimit(RLIMIT_FSIZE, &usual);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ sizeof(block) * 3 / 2, usual.rlim_max });
	int r = store_append(s, block, sizeof(block));
	setrlimit(RLIMIT_FSIZE, &usual);

	assert_int_equal(r, -EFBIG);
	assert_int_equal(store_status(s).error, -EFBIG);
	assert_int_equal(bytes_on_disk(), sizeof(block));
	assert_int_equal(store_append(s, block, sizeof(block)), 0);
	assert_int_equal(store_status(s).segments, 2);
}

static void a_removed_history_is_noticed_and_made_again(void **state)
{
	CLEANUP(store_freep) struct store *s = open_store(&roomy);
	(void)state;

	assert_int_equal(store_append(s, block, sizeof(block)), 0);
	remove_tree("var/state/history");
	assert_int_equal(store_append(s, block, sizeof(block)), -ENOENT);
	assert_int_equal(store_append(s, block, sizeof(block)), 0);
	assert_int_equal(bytes_on_disk(), sizeof(block));
	assert_int_equal(open_in_another_process(), -EBUSY);
}

#define IN_A_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, make_directory, remove_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_A_DIRECTORY(the_size_limit_holds_and_spares_other_files),
		cmocka_unit_test(age_does_not_follow_a_stepped_clock),
		IN_A_DIRECTORY(a_second_daemon_is_refused_until_the_first_ends),
		IN_A_DIRECTORY(a_partial_write_is_taken_back),
		IN_A_DIRECTORY(a_removed_history_is_noticed_and_made_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
