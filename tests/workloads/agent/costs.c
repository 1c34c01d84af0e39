/* costs.c - times what the agent adds, and prints "NAME NANOSECONDS" lines. */
#include <profd.h>
#include <spawn.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "../harm/harm.h"

/* Of this process and its finished children, which other work on the machine disturbs least. */
static double cpu_seconds(void)
{
	struct rusage children;

	getrusage(RUSAGE_CHILDREN, &children);
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID) +
	       (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
	       (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

#define TIME(name, count, statement)                                                               \
	do {                                                                                       \
		double start = cpu_seconds();                                                      \
		for (int i = 0; i < (count); i++) {                                                \
			statement;                                                                 \
		}                                                                                  \
		printf(name " %f\n", (cpu_seconds() - start) * 1e9 / (count));                     \
	} while (0)

static void do_nothing(int number)
{
	(void)number;
}

/* The wrapper of sigaction would hide the handler. */
static void (*real_handler(int number))(int, siginfo_t *, void *)
{
	void *action[4];

	syscall(SYS_rt_sigaction, number, NULL, action, 8);
	return action[0];
}

static void send_like_bpf(int number)
{
	siginfo_t info = { .si_signo = number, .si_code = SI_KERNEL };
	static pid_t pid;

	pid = pid ? pid : getpid();
	syscall(SYS_rt_tgsigqueueinfo, pid, pid, number, &info);
}

static void time_calls(void)
{
	uint8_t id[16] = { 1 };
	siginfo_t info = { .si_code = SI_KERNEL };
	ucontext_t context;

	CHECK(profd_start(NULL) == PROFD_SUCCESS);
	getcontext(&context);
	signal(SIGUSR1, do_nothing);

	void (*handler)(int, siginfo_t *, void *) = real_handler(AGENT_SIGNAL);
	TIME("handler", 500000, handler(AGENT_SIGNAL, &info, &context));
	TIME("signal_and_handler", 100000, send_like_bpf(AGENT_SIGNAL));
	TIME("empty_signal", 100000, send_like_bpf(SIGUSR1));
	TIME("profd_span_set", 10000000, profd_span_set(id, id));
	TIME("profd_label_set", 5000000, profd_label_set("route", i % 2 ? "/cart" : "/checkout"));
}

static void *return_at_once(void *unused)
{
	return unused;
}

static void run_true(char **envp)
{
	pid_t child;

	CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ "true", NULL }, envp) == 0);
	await_child(child);
}

static void fork_and_exit(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	await_child(child);
}

/* costs calls | costs starts [VARIABLE=VALUE...] */
int main(int argc, char **argv)
{
	CHECK(argc > 1);
	if (strcmp(argv[1], "calls") == 0) {
		time_calls();
		return 0;
	}
	TIME("process", 300, run_true(argv + 2));
	TIME("fork", 300, fork_and_exit());
	TIME("thread", 2000, pthread_join(start_thread(return_at_once, NULL), NULL));
	return 0;
}
