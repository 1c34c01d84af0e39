/* requests.c - serves three traced requests that sleep, compute and wait for a lock.
 *
 * Prints "REQUEST FUNCTION BEGIN_NS END_NS" for each step. Request N's ids end in the byte N. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "agentlib/profd.h"

#define MS 1000000LL
#define STEP __attribute__((noipa)) static void

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t lock_is_held;
static volatile unsigned long counter;

static inline __attribute__((always_inline)) long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

STEP query_database(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 200 * MS }, NULL);
	counter++;
}

STEP pass_through(void)
{
	query_database();
	counter++;
}

STEP render_page(void)
{
	for (long long end = now_ns() + 200 * MS; now_ns() < end;)
		for (int i = 0; i < 10000; i++)
			counter++;
}

STEP wait_for_lock(void)
{
	pthread_barrier_wait(&lock_is_held);
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	counter++;
}

static void *hold_lock(void *unused)
{
	pthread_mutex_lock(&lock);
	pthread_barrier_wait(&lock_is_held);
	nanosleep(&(struct timespec){ .tv_nsec = 100 * MS }, NULL);
	pthread_mutex_unlock(&lock);
	return unused;
}

STEP handle_request(int number)
{
	long long times[4] = { now_ns() };

	pass_through();
	times[1] = now_ns();
	render_page();
	times[2] = now_ns();
	wait_for_lock();
	times[3] = now_ns();
	printf("%d query_database %lld %lld\n", number, times[0], times[1]);
	printf("%d render_page %lld %lld\n", number, times[1], times[2]);
	printf("%d wait_for_lock %lld %lld\n", number, times[2], times[3]);
}

int main(void)
{
	pthread_barrier_init(&lock_is_held, NULL, 2);
	for (uint8_t number = 1; number <= 3; number++) {
		pthread_t holder;

		pthread_create(&holder, NULL, hold_lock, NULL);
		profd_span_set((uint8_t[16]){ 0xaa, [15] = number },
		               (uint8_t[8]){ 0xbb, [7] = number });
		handle_request(number);
		profd_span_set(NULL, NULL);
		pthread_join(holder, NULL);
	}
	return 0;
}
