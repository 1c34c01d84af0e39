/* process.c - programs that count on having their process to themselves. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "harm.h"

#define ALLOW(name)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                     \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void *short_life(void *way)
{
	burn(5000);
	if (way)
		pthread_exit(NULL);
	return NULL;
}

static void run_threads(int count)
{
	for (int i = 0; i < count; i++)
		pthread_join(start_thread(short_life, i % 2 ? &i : NULL), NULL);
}

/* short_threads COUNT */
static void short_threads(char **arguments)
{
	run_threads(10);

	long before_kib = status_field("VmSize:", 10);
	run_threads(atoi(arguments[0]));
	CHECK(status_field("VmSize:", 10) - before_kib < 1024);
}

static void *wait_for_end(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

/* many_threads COUNT: all alive at once, each with two mappings of its own. */
static void many_threads(char **arguments)
{
	unsigned count = (unsigned)atoi(arguments[0]);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_barrier_t barrier;
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 65536);
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (unsigned i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], &attr, wait_for_end, &barrier) == 0);
	pthread_barrier_wait(&barrier);
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

/* For vm.overcommit_memory=2: takes all that the kernel will promise, and carries on. */
static void exhausts_memory(char **arguments)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	struct mapping {
		void *start;
		size_t bytes;
	} taken[256];
	size_t count = 0;

	(void)arguments;
	for (double end = usual_end(); before(end); burn(100000)) {
		for (size_t bytes = (size_t)1 << 32; bytes >= 4096 && count < 256; bytes /= 2) {
			taken[count] =
				(struct mapping){ mmap(NULL, bytes, PROT_WRITE, flags, -1, 0),
				                  bytes };
			count += taken[count].start != MAP_FAILED;
		}
	}
	while (count-- > 0)
		munmap(taken[count].start, taken[count].bytes);
	await_answers(3);
}

static void install_filter(bool allow_sigreturn, bool through_prctl)
{
	struct sock_filter instructions[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(rt_sigreturn),
		ALLOW(read),
		ALLOW(write),
		ALLOW(clock_gettime),
		ALLOW(exit_group),
		/* What fork and threads need by themselves. */
		ALLOW(clone),
		ALLOW(clone3),
		ALLOW(set_robust_list),
		ALLOW(rseq),
		ALLOW(wait4),
		ALLOW(rt_sigprocmask),
		ALLOW(futex),
		ALLOW(madvise),
		ALLOW(exit),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { sizeof(instructions) / sizeof(*instructions), instructions };

	if (!allow_sigreturn)
		instructions[1].k = SYS_read;
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(through_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0
	                    : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0);
}

/* confined sigreturn|no_sigreturn */
static void confined(char **arguments)
{
	bool allow_sigreturn = strcmp(arguments[0], "sigreturn") == 0;

	run_threads(1); /* Leaves a stack in libc's cache. */
	note_answers();
	install_filter(allow_sigreturn, allow_sigreturn);
	burn_for(0.1 * scale());
	run_threads(1);

	pid_t child = fork();
	if (child == 0) {
		burn_for(0.01);
		_exit(0);
	}
	await_child(child);
	linger();
	exit(0);
}

static void forbids_rdtsc(char **arguments)
{
	(void)arguments;
	CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
	burn_for(0.05 * scale()); /* Its clock is not the vDSO's. */
	CHECK(prctl(PR_SET_TSC, PR_TSC_ENABLE) == 0);
}

static void *outlive_main(void *unused)
{
	await_answers(10);
	note_answers();
	linger();
	return unused;
}

static void takes_everything(char **arguments)
{
	(void)arguments;
	closefrom(3);
	for (int fd = 3; fd < 3 + 64; fd++)
		CHECK(memfd_create("own", 0) == fd);
	await_answers(20);
	for (int fd = 3; fd < 3 + 64; fd++) {
		struct stat st;

		CHECK(fstat(fd, &st) == 0 && st.st_size == 0);
	}
	/* The kernel refuses a process with a second thread with EINVAL, before it checks rights.
	 */
	CHECK(unshare(CLONE_NEWUSER) == 0 || errno != EINVAL);
	start_thread(outlive_main, NULL);
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "short_threads", short_threads },
		{ "many_threads", many_threads },
		{ "exhausts_memory", exhausts_memory },
		{ "confined", confined },
		{ "forbids_rdtsc", forbids_rdtsc },
		{ "takes_everything", takes_everything },
		{ 0 },
	};

	(void)argc;
	return run_scenario(scenarios, argv);
}
