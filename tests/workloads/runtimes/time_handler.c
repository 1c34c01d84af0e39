/* time_handler.c - a library whose one function times the agent's handler on the caller's stack. */
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Returns microseconds a call. The agent hides its handler from sigaction(), so ask the kernel. */
double time_handler(int signal, int calls)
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

	double start = now_us();

	for (int i = 0; i < calls; i++)
		action.handler(signal, &info, &context);

	double each = (now_us() - start) / calls;

	sigprocmask(SIG_SETMASK, &before, NULL);
	return each;
}
