/* naive.c - the control: a preloaded profiler with the usual faults, and none of the guards.
 *
 * It ticks every NAIVE_PERIOD_US from a timer. NAIVE_REALTIME makes it take the agent's signal,
 * NAIVE_SIGPROF makes it take SIGPROF, and again for each new thread, NAIVE_THREAD gives it a
 * thread, and NAIVE_MALLOC makes its handler allocate. */
#include <dlfcn.h>
#include <sys/time.h>

#include "harm.h"

static int tick_signal = SIGALRM;

static void on_tick(int signal)
{
	volatile char frames[12 * 1024];

	for (size_t i = 0; i < sizeof(frames); i += 64)
		frames[i] = (char)signal;
	if (getenv("NAIVE_MALLOC")) {
		/* Too large to be granted, so that it is noticed before it corrupts the heap. */
		volatile size_t size = SIZE_MAX;
		void *volatile block = malloc(size);

		free(block);
	}
	close(-1); /* A system call, which also changes errno. */
}

static void *idle(void *unused)
{
	for (set_mask_of_all(SIG_BLOCK);;)
		pause();
	return unused;
}

static const struct sigaction action = { .sa_handler = on_tick,
	                                 .sa_flags = SA_RESTART | SA_ONSTACK };

int profd_start(const void *options)
{
	const long us = atol(getenv("NAIVE_PERIOD_US"));
	const struct itimerval every = { { 0, us }, { 0, us } };
	const struct itimerspec every_ns = { { 0, us * 1000 }, { 0, us * 1000 } };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = tick_signal };
	timer_t timer;

	(void)options;
	sigaction(tick_signal, &action, NULL);
	if (tick_signal == SIGALRM)
		return setitimer(ITIMER_REAL, &every, NULL);
	return timer_create(CLOCK_MONOTONIC, &event, &timer) ||
	       timer_settime(timer, 0, &every_ns, NULL);
}

/* Gives the signal back while ticks are still on their way. */
int profd_stop(void)
{
	signal(tick_signal, SIG_DFL);
	return 0;
}

/* Keeps a buffer for each thread, and never frees it. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*function)(void *),
                   void *argument)
{
	__typeof__(&pthread_create) next = dlsym(RTLD_NEXT, "pthread_create");

	if (tick_signal == SIGPROF)
		sigaction(SIGPROF, &action, NULL);
	(void)!mmap(NULL, 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return next(thread, attr, function, argument);
}

__attribute__((constructor)) static void on_load(void)
{
	if (getenv("NAIVE_REALTIME"))
		tick_signal = AGENT_SIGNAL;
	if (getenv("NAIVE_SIGPROF"))
		tick_signal = SIGPROF;
	if (getenv("NAIVE_THREAD"))
		start_thread(idle, NULL);
	profd_start(NULL);
}
