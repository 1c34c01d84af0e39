/* harm.h - what the programs that a signal could hurt have in common.
 *
 * Each prints the same, and exits with 0, whether or not it is profiled. HARM_SCALE multiplies
 * how long they run, and each appends to the file HARM_ANSWERS how many signals were answered. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define AGENT_SIGNAL 60
#define RING_HEAD_WORD 4 /* Of struct agent_header, whose file needs headers that musl lacks. */
#define ANSWER_BYTES 64

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition,  \
			        errno);                                                            \
			_exit(1);                                                                  \
		}                                                                                  \
	} while (0)

struct scenario {
	const char *name;
	void (*run)(char **arguments);
};

static const volatile uint64_t *agent_header;
static volatile uint64_t burnt;

/* Makes no system call, and needs next to no stack. */
static inline void burn(unsigned rounds)
{
	for (unsigned i = 0; i < rounds; i++)
		burnt++;
}

static inline double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double scale(void)
{
	return getenv("HARM_SCALE") ? strtod(getenv("HARM_SCALE"), NULL) : 1;
}

/* When the usual share of the process's CPU time will have been used. */
static inline double usual_end(void)
{
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID) + 0.1 * scale();
}

static inline bool before(double end)
{
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID) < end;
}

static inline void burn_for(double seconds)
{
	for (double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds;
	     seconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)
		burn(20000);
}

static inline void find_agent(void)
{
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	char line[512];

	CHECK(maps);
	agent_header = NULL;
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/memfd:profd-agent") && strstr(line, " rw-s "))
			agent_header = (const uint64_t *)strtoul(line, NULL, 16);
	fclose(maps);
}

/* Exact while answers carry no frames and the ring has not ended a lap early. */
static inline uint64_t answers(void)
{
	return agent_header ? agent_header[RING_HEAD_WORD] / ANSWER_BYTES : 0;
}

/* Burns until some more signals have been answered, if there is an agent to answer. */
static inline void await_answers(unsigned count)
{
	double end = seconds_on(CLOCK_MONOTONIC) + 30;

	for (uint64_t goal = answers() + count; agent_header && answers() < goal; burn(5000))
		CHECK(seconds_on(CLOCK_MONOTONIC) < end);
}

static inline void note_answers(void)
{
	const char *path = getenv("HARM_ANSWERS");
	FILE *file = path ? fopen(path, "ae") : NULL;

	if (file) {
		fprintf(file, "%llu\n", (unsigned long long)answers());
		fclose(file);
	}
}

static inline long status_field(const char *key, int base)
{
	FILE *status = fopen("/proc/thread-self/status", "re");
	char line[512];
	long value = -1;

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, key, strlen(key)) == 0)
			value = (long)strtoull(line + strlen(key), NULL, base);
	fclose(status);
	return value;
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, function, argument) == 0);
	return thread;
}

static inline void await_child(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	CHECK(status == 0);
}

static inline void set_mask_of_all(int how)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(how, &all, NULL);
}

/* Says that it is done, then waits for stdin to end, so that a test can ask the daemon. */
static inline void linger(void)
{
	char byte;

	CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
}

static inline void finish(void)
{
	/* A joined thread is counted a moment longer. */
	for (int i = 0; i < 2000 && status_field("Threads:", 10) > 1; i++)
		usleep(1000);
	printf("mask %lx, threads %ld\n", status_field("SigBlk:", 16),
	       status_field("Threads:", 10));
	fflush(stdout);
	note_answers();
	linger();
}

/* The list ends with a NULL name. */
static inline int run_scenario(const struct scenario *scenarios, char **argv)
{
	CHECK(argv[1]);
	while (scenarios->name && strcmp(scenarios->name, argv[1]) != 0)
		scenarios++;
	CHECK(scenarios->name);

	find_agent();
	await_answers(3);
	scenarios->run(argv + 2);
	finish();
	return 0;
}
