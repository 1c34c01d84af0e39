/* churn.c - gives a profiler ever more to remember, for SECONDS.
 *
 *   churn forks SECONDS       forks children that run briefly, as fast as it can
 *   churn processes SECONDS   keeps 10,000 processes, each of which has run
 *   churn threads SECONDS     makes threads with new names, 50,000 at least
 *   churn crowd SECONDS       keeps 50,000 threads, each of which has run
 *   churn stacks SECONDS      takes a new path through two functions each time, under a new label
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agentlib/profd.h"

#pragma weak profd_label_set

#define PROCESSES 10000
#define THREADS 50000
#define DEPTH 60

static volatile unsigned long counter;

static void burn(void)
{
	for (int i = 0; i < 20000; i++)
		counter++;
}

static void descend(unsigned long path, int depth);

__attribute__((noipa)) static void left(unsigned long path,
                                        int depth) /* NOLINT(misc-no-recursion) */
{
	descend(path, depth);
	counter++;
}

__attribute__((noipa)) static void descend(unsigned long path,
                                           int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth == 0)
		burn();
	else
		(path & 1 ? left : descend)(path >> 1, depth - 1);
	counter++;
}

static void *run_named(void *name)
{
	prctl(PR_SET_NAME, name);
	burn();
	return NULL;
}

static void *run_and_stay(void *unused)
{
	burn();
	pause();
	return unused;
}

/* Without guard pages the stacks make one mapping, and so stay within vm.max_map_count. */
static void add_to_crowd(void)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 32768);
	pthread_attr_setguardsize(&small, 0);
	if (pthread_create(&thread, &small, run_and_stay, NULL) != 0)
		errx(1, "cannot make another thread");
}

static void fork_one(int stays)
{
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		burn();
		if (stays)
			pause();
		_exit(0);
	}
	if (!stays)
		waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	const char *mode = argv[1];
	time_t end = time(NULL) + strtol(argv[2], NULL, 10);
	int is_crowd = !strcmp(mode, "crowd");
	unsigned long least = is_crowd || !strcmp(mode, "threads") ? THREADS
	                      : !strcmp(mode, "processes")         ? PROCESSES
	                                                           : 0;

	for (unsigned long i = 0; i < least || time(NULL) < end; i++) {
		pthread_t thread;
		char name[24];

		snprintf(name, sizeof(name), "%lu", i);
		if (!strcmp(mode, "stacks")) {
			if (profd_label_set)
				profd_label_set("request", name);
			descend(i * 0x9e3779b97f4a7c15UL, DEPTH);
		} else if (is_crowd) {
			(i < least ? add_to_crowd : burn)();
		} else if (!strcmp(mode, "threads")) {
			if (pthread_create(&thread, NULL, run_named, name) == 0)
				pthread_join(thread, NULL);
		} else {
			fork_one(i < least);
		}
	}
	return 0;
}
