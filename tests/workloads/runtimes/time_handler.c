/* time_handler.c - a library whose one function times the agent's handler on the caller's stack. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CALLS 20000

static double times[CALLS];

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Returns the median call's microseconds, which leaves out interrupts and other processes. The
 * agent hides its handler from sigaction(), so ask the kernel. */
double time_handler(int signal)
{
	struct {
		void (*handler)(int, siginfo_t *, void *);
		uint64_t rest[3];
	} action;
	siginfo_t info = { .si_signo = signal, .si_code = SI_KERNEL };
	ucontext_t context = { 0 };
	sigset_t all, before;

	syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof(uint64_t));
	getcontext(&context);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);

	for (size_t i = 0; i < CALLS; i++) {
		double start = now_us();

		action.handler(signal, &info, &context);
		times[i] = now_us() - start;
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	qsort(times, CALLS, sizeof(times[0]), compare);
	return times[CALLS / 2];
}
