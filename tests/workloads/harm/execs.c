/* execs.c - programs that exec and fork while they are being signalled. */
#include <spawn.h>

#include "harm.h"

static char *self;
static timer_t timer;

static void check_nothing_pending(void)
{
	CHECK(status_field("SigPnd:", 16) == 0 && status_field("ShdPnd:", 16) == 0);
}

static void *exec_from_thread(void *argv)
{
	await_answers(1);
	execv(self, argv);
	CHECK(!"exec failed");
	return NULL;
}

static void spawn_children(void)
{
	char *argv[] = { self, "child", NULL };
	pid_t child = vfork();

	if (child == 0) {
		/* It shares the agent's memory, but a signal would now kill it. */
		static const uint64_t default_action[4];

		syscall(SYS_rt_sigaction, AGENT_SIGNAL, default_action, NULL, 8);
		burn(300000);
		execv(self, argv);
		_exit(1);
	}
	await_child(child);
	CHECK(posix_spawn(&child, self, NULL, NULL, argv, environ) == 0);
	await_child(child);
}

/* chain COUNT DYNAMIC STATIC: each image burns, then starts the next in another way. */
static void chain(char **arguments)
{
	int left = atoi(arguments[0]);
	char count[16];
	char *argv[] = { arguments[1], "chain", count, arguments[1], arguments[2], NULL };

	self = arguments[1];
	check_nothing_pending();
	if (getenv("HIDDEN_PRELOAD"))
		setenv("LD_PRELOAD", getenv("HIDDEN_PRELOAD"), 1);
	if (left == 0)
		return;

	snprintf(count, sizeof(count), "%d", left - 1);
	note_answers();
	burn_for(0.001);
	switch (left % 6) {
	case 0:
		execv(arguments[2], argv);
		break;
	case 1:
		if (getenv("LD_PRELOAD"))
			setenv("HIDDEN_PRELOAD", getenv("LD_PRELOAD"), 1);
		unsetenv("LD_PRELOAD");
		execve(self, argv, environ);
		break;
	case 2:
		pthread_join(start_thread(exec_from_thread, argv), NULL);
		break;
	case 3:
		spawn_children();
		execlp(self, self, "chain", count, self, arguments[2], NULL);
		break;
	case 4:
		execle(self, self, "chain", count, self, arguments[2], NULL, environ);
		break;
	default:
		fexecve(open(self, O_RDONLY | O_CLOEXEC), argv, environ);
	}
	CHECK(!"exec failed");
}

static void exec_if_pending(int signal)
{
	static char *const argv[] = { "execs", "unblock", NULL };
	sigset_t pending;

	sigpending(&pending);
	if (agent_header && !sigismember(&pending, AGENT_SIGNAL))
		return;
	timer_delete(timer);
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	execve("/proc/self/exe", argv, argv + 2);
}

/* Execs from a handler that has overtaken the agent's signal. */
static void from_handler(char **arguments)
{
	struct sigaction action = { .sa_handler = exec_if_pending };
	const struct itimerspec every = { { 0, 317000 }, { 0, 317000 } };
	/* The kernel delivers the thread's own signals first, and the lowest of them first. */
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM };

	(void)arguments;
	note_answers();
	sigfillset(&action.sa_mask);
	sigaction(SIGALRM, &action, NULL);
	event._sigev_un._tid = gettid();
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	timer_settime(timer, 0, &every, NULL);
	burn_for(60);
	CHECK(!"the two signals never met");
}

static void unblock(char **arguments)
{
	(void)arguments;
	set_mask_of_all(SIG_UNBLOCK);
}

/* forks MEBIBYTES */
static void forks(char **arguments)
{
	size_t bytes = (size_t)atoi(arguments[0]) << 20;
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(memory != MAP_FAILED);
	for (int i = 0; i < 20; i++) {
		bool had_agent = agent_header;
		int done[2];

		CHECK(pipe(done) == 0);

		pid_t child = fork();
		if (child == 0) {
			find_agent();
			CHECK(had_agent == (agent_header != NULL));
			await_answers(1);
			_exit(0);
		}
		close(done[1]);

		fd_set readable;
		FD_ZERO(&readable);
		FD_SET(done[0], &readable);
		CHECK(select(done[0] + 1, &readable, NULL, NULL, NULL) == 1);
		close(done[0]);
		await_child(child);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "chain", chain },
		{ "from_handler", from_handler },
		{ "unblock", unblock },
		{ "forks", forks },
		{ 0 },
	};

	if (argc > 1 && strcmp(argv[1], "child") == 0) {
		check_nothing_pending();
		return 0;
	}
	return run_scenario(scenarios, argv);
}
