/* syncer.c - flushes files to the disk without making the event loop wait.
 *
 * The thread lives only while there is work. Capabilities belong to each thread, so a lasting
 * one would keep those that the daemon drops after it starts. */
#include "daemon/store/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#define QUEUE_MAX 8
#define THREAD_STACK_BYTES (256U << 10)

struct syncer {
	pthread_t thread;
	bool joinable;

	pthread_mutex_t lock; /* Guards the rest. */
	int queue[QUEUE_MAX];
	size_t queued;
	bool working;
	int error;
};

int syncer_new(struct syncer **ret)
{
	struct syncer *s = calloc(1, sizeof(*s));

	if (!s)
		return -ENOMEM;
	pthread_mutex_init(&s->lock, NULL);
	*ret = s;
	return 0;
}

static void *work(void *argument)
{
	struct syncer *s = argument;

	pthread_mutex_lock(&s->lock);
	while (s->queued > 0) {
		int fd = s->queue[--s->queued];

		pthread_mutex_unlock(&s->lock);
		int r = fdatasync(fd) < 0 ? -errno : 0;
		close(fd);
		pthread_mutex_lock(&s->lock);
		if (r < 0)
			s->error = r;
	}
	s->working = false;
	pthread_mutex_unlock(&s->lock);
	return NULL;
}

static void join(struct syncer *s)
{
	if (MOVE_VALUE(s->joinable, false))
		pthread_join(s->thread, NULL);
}

static bool start_thread(struct syncer *s)
{
	pthread_attr_t attributes;
	sigset_t all;

	/* The loop reads signals from a descriptor, which works only if no thread takes them. */
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	s->joinable = pthread_create(&s->thread, &attributes, work, s) == 0;
	pthread_attr_destroy(&attributes);
	return s->joinable;
}

void syncer_request(struct syncer *s, int fd)
{
	pthread_mutex_lock(&s->lock);
	int copy = s->queued < QUEUE_MAX ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : -1;
	if (copy >= 0)
		s->queue[s->queued++] = copy;
	if (!s->working) {
		join(s);
		s->working = start_thread(s);
	}
	pthread_mutex_unlock(&s->lock);
}

int syncer_take_error(struct syncer *s)
{
	pthread_mutex_lock(&s->lock);
	int r = MOVE_VALUE(s->error, 0);
	pthread_mutex_unlock(&s->lock);
	return r;
}

void syncer_free(struct syncer *s)
{
	if (!s)
		return;
	join(s);
	work(s); /* What is left if a thread could not be started. */
	pthread_mutex_destroy(&s->lock);
	free(s);
}
