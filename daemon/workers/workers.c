/* workers.c - hands queued jobs to the pool's children, within limits of number and time. */
#include "daemon/workers/workers.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/workers/message.h"
#include "daemon/workers/spawner.h"

#define MAX_ACTIVE_WORKERS 12
#define MAX_WORKERS 32 /* With those that are stuck in the kernel. */
#define MAX_QUEUED_JOBS 4096
#define QUEUE_LIMIT_NS (60 * NS_PER_S)
#define IDLE_LIMIT_NS (10 * NS_PER_S)
/* A worker ends itself at its limit. One that is still there this much later is stuck. */
#define GRACE_NS NS_PER_S

struct job {
	TAILQ_ENTRY(job) link;
	struct workers *pool;
	struct job_spec spec;
	bool queued;
	uint64_t deadline_ns; /* For leaving the queue. */
	uint8_t request[];
};

enum worker_state {
	WORKER_ABSENT,
	WORKER_IDLE,
	WORKER_BUSY,
	WORKER_STUCK,
};

struct worker {
	struct workers *pool;
	enum worker_state state;
	int channel;
	sd_event_source *source;
	struct job *job; /* Only while busy. */
	enum job_kind kind;
	uint64_t lane;
	uint64_t deadline_ns;
	uint64_t cpu_ns;
};

struct workers {
	sd_event *event;
	pid_t spawner_pid;
	int spawner;
	sd_event_source *spawner_source;
	sd_event_source *timer;
	TAILQ_HEAD(, job) queue;
	size_t queued;
	uint64_t cpu_ns;
	struct worker workers[MAX_WORKERS];
};

#define FOREACH_WORKER(worker, w)                                                                  \
	for (struct worker * (worker) = (w)->workers; (worker) < (w)->workers + MAX_WORKERS;       \
	     (worker)++)

static void job_dequeue(struct job *job)
{
	if (!job->queued)
		return;
	TAILQ_REMOVE(&job->pool->queue, job, link);
	job->pool->queued--;
	job->queued = false;
}

static void job_free(struct job *job)
{
	if (!job)
		return;
	job_dequeue(job);
	if (job->spec.free_userdata)
		free(job->spec.userdata);
	free(job);
}

static void job_finish(struct job *job, struct job_result result)
{
	job_dequeue(job);
	if (job->spec.callback)
		job->spec.callback(&result, job->spec.userdata);
	closep(&result.fd);
	job_free(job);
}

static void job_fail(struct job *job, int status)
{
	static const alignas(max_align_t) uint8_t no_reply[JOB_MAX_BYTES];

	job_finish(job, (struct job_result){ .status = status, .reply = no_reply, .fd = -1 });
}

void job_cancel(struct job *job)
{
	if (job && job->queued)
		job_free(job);
	else if (job)
		job->spec.callback = NULL;
}

/* The child exits when it finds its socket closed. */
static void worker_dismiss(struct worker *worker)
{
	sd_event_source_disable_unref(worker->source);
	close(worker->channel);
	*worker = (struct worker){ .state = WORKER_ABSENT };
}

static void worker_died(struct worker *worker)
{
	struct job *job = worker->job;
	bool late = monotonic_ns() >= worker->deadline_ns;

	worker_dismiss(worker);
	if (job)
		job_fail(job, late ? -ETIMEDOUT : -ECHILD);
}

static void worker_answered(struct worker *worker, struct message *m)
{
	struct job *job = MOVE_PTR(worker->job);

	worker->pool->cpu_ns += m->head.time_ns - worker->cpu_ns;
	worker->cpu_ns = m->head.time_ns;
	worker->state = WORKER_IDLE;
	worker->deadline_ns = monotonic_ns() + IDLE_LIMIT_NS;
	if (job)
		job_finish(job, (struct job_result){ m->head.value, m->body, MOVE_FD(m->fds[0]) });
}

/* Returns whether the worker had anything to say. */
static bool worker_listen(struct worker *worker)
{
	CLEANUP(message_close_fds) struct message m;
	int r = message_receive(worker->channel, MSG_DONTWAIT, &m);

	if (r == -EAGAIN)
		return false;
	if (r < 0)
		worker_died(worker);
	else if (m.head.type == MESSAGE_EXTEND)
		worker->deadline_ns = monotonic_ns() + m.head.time_ns;
	else
		worker_answered(worker, &m);
	return true;
}

static void schedule(struct workers *w);

static int on_worker_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct worker *worker = userdata;
	struct workers *w = worker->pool;

	(void)source, (void)fd, (void)events;
	worker_listen(worker);
	schedule(w);
	return 0;
}

static int open_channel(int *ret_ours, int *ret_theirs)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*ret_ours = ends[0];
	*ret_theirs = ends[1];
	return 0;
}

static int worker_spawn(struct workers *w, struct worker *worker)
{
	CLEANUP(closep) int ours = -1;
	CLEANUP(closep) int theirs = -1;
	struct message_head head = { .type = MESSAGE_SPAWN };
	int r = open_channel(&ours, &theirs);

	if (r >= 0)
		r = message_send(w->spawner, head, NULL, 0, &theirs, 1);
	if (r >= 0)
		r = sd_event_add_io(w->event, &worker->source, ours, EPOLLIN, on_worker_readable,
		                    worker);
	if (r < 0)
		return r;
	worker->pool = w;
	worker->channel = MOVE_FD(ours);
	worker->state = WORKER_IDLE;
	return 0;
}

/* An idle worker, a new one, or NULL. Always the first, so that the others grow idle and leave. */
static struct worker *find_worker(struct workers *w)
{
	struct worker *vacant = NULL;
	unsigned busy = 0;

	FOREACH_WORKER(worker, w) {
		if (worker->state == WORKER_IDLE)
			return worker;
		if (worker->state == WORKER_ABSENT && !vacant)
			vacant = worker;
		busy += worker->state == WORKER_BUSY;
	}
	return vacant && busy < MAX_ACTIVE_WORKERS && worker_spawn(w, vacant) >= 0 ? vacant : NULL;
}

static void worker_assign(struct worker *worker, struct job *job)
{
	const struct job_spec *spec = &job->spec;
	struct message_head head = { MESSAGE_JOB, (int32_t)spec->kind, spec->time_limit_ns };

	job_dequeue(job);
	worker->state = WORKER_BUSY;
	worker->job = job;
	worker->kind = spec->kind;
	worker->lane = spec->lane;
	worker->deadline_ns = monotonic_ns() + spec->time_limit_ns;
	/* After a shutdown the loop sees the end of the socket, and fails the job from there. */
	if (message_send(worker->channel, head, job->request, spec->request_bytes, spec->fds,
	                 spec->fd_count) < 0)
		shutdown(worker->channel, SHUT_RDWR);
}

static unsigned count_in_lane(struct workers *w, const struct job *job, enum worker_state state)
{
	unsigned count = 0;

	FOREACH_WORKER(worker, w)
		count += worker->state == state && worker->kind == job->spec.kind &&
		         worker->lane == job->spec.lane;
	return count;
}

/* Starts the job if its lane has room. Returns false if no job at all can start now. */
static bool try_to_start(struct workers *w, struct job *job)
{
	unsigned stuck = count_in_lane(w, job, WORKER_STUCK);

	if (stuck >= job->spec.lane_width)
		job->deadline_ns = 0;
	if (stuck + count_in_lane(w, job, WORKER_BUSY) >= job->spec.lane_width)
		return true;

	struct worker *worker = find_worker(w);
	if (worker)
		worker_assign(worker, job);
	return worker;
}

static uint64_t worker_due_ns(const struct worker *worker)
{
	if (worker->state == WORKER_BUSY)
		return worker->deadline_ns + GRACE_NS;
	return worker->state == WORKER_IDLE ? worker->deadline_ns : UINT64_MAX;
}

static void arm_timer(struct workers *w)
{
	uint64_t due_ns = UINT64_MAX;
	struct job *job;

	FOREACH_WORKER(worker, w)
		due_ns = MIN(due_ns, worker_due_ns(worker));
	TAILQ_FOREACH(job, &w->queue, link)
		due_ns = MIN(due_ns, job->deadline_ns);
	sd_event_source_set_time(w->timer, due_ns / NS_PER_US + 1);
	sd_event_source_set_enabled(w->timer,
	                            due_ns == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static void schedule(struct workers *w)
{
	for (struct job *job = TAILQ_FIRST(&w->queue), *next; job; job = next) {
		next = TAILQ_NEXT(job, link);
		if (!try_to_start(w, job))
			break;
	}
	arm_timer(w);
}

static struct job *first_expired_job(struct workers *w, uint64_t now_ns)
{
	struct job *job;

	TAILQ_FOREACH(job, &w->queue, link)
		if (job->deadline_ns <= now_ns)
			break;
	return job;
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	struct workers *w = userdata;
	uint64_t now_ns = monotonic_ns();

	(void)source, (void)usec;
	FOREACH_WORKER(worker, w) {
		/* It may be this process that was held up, with an answer waiting. */
		if (worker_due_ns(worker) > now_ns || worker_listen(worker))
			continue;
		if (worker->state == WORKER_IDLE) {
			worker_dismiss(worker);
		} else {
			worker->state = WORKER_STUCK;
			job_fail(MOVE_PTR(worker->job), -ETIMEDOUT);
		}
	}
	/* A callback may cancel any job, so each search starts anew. */
	for (struct job *job; (job = first_expired_job(w, now_ns));) {
		job_fail(job, -ETIMEDOUT);
		if (monotonic_ns() - now_ns > 10 * NS_PER_MS)
			break;
	}
	schedule(w);
	return 0;
}

int job_submit(struct workers *w, const struct job_spec *spec, struct job **ret)
{
	if (spec->request_bytes > JOB_MAX_BYTES || spec->fd_count > JOB_MAX_FDS)
		return -EINVAL;
	if (w->queued >= MAX_QUEUED_JOBS)
		return -ENOBUFS;

	struct job *job = malloc(sizeof(*job) + spec->request_bytes);
	if (!job)
		return -ENOMEM;
	*job = (struct job){
		.pool = w,
		.spec = *spec,
		.queued = true,
		.deadline_ns = monotonic_ns() + QUEUE_LIMIT_NS,
	};
	if (spec->request_bytes > 0)
		memcpy(job->request, spec->request, spec->request_bytes);
	TAILQ_INSERT_TAIL(&w->queue, job, link);
	w->queued++;
	try_to_start(w, job);
	arm_timer(w);
	if (ret)
		*ret = job;
	return 0;
}

int workers_perf_event_open(struct workers *w, const struct perf_event_attr *attr, int cpu)
{
	struct message_head head = { .type = MESSAGE_PERF_EVENT_OPEN, .value = cpu };
	struct message answer;
	int r = message_send(w->spawner, head, attr, sizeof(*attr), NULL, 0);

	if (r >= 0)
		r = message_receive(w->spawner, 0, &answer);
	if (r < 0)
		return r;
	return answer.head.value < 0 ? answer.head.value : answer.fds[0];
}

/* The rights that it held cannot be had again, so only a restart helps. */
static int on_spawner_gone(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	(void)fd, (void)events, (void)userdata;
	log_error("The profd-spawner process was killed, and profd cannot go on without it. "
	          "Start profd again.");
	sd_event_source_set_enabled(source, SD_EVENT_OFF);
	return sd_event_exit(sd_event_source_get_event(source), EXIT_FAILURE);
}

static int start_spawner(struct workers *w)
{
	CLEANUP(closep) int theirs = -1;
	int r = open_channel(&w->spawner, &theirs);

	if (r < 0)
		return r;
	w->spawner_pid = fork();
	if (w->spawner_pid < 0)
		return -errno;
	if (w->spawner_pid == 0)
		spawner_run(theirs);
	return sd_event_add_io(w->event, &w->spawner_source, w->spawner, EPOLLRDHUP,
	                       on_spawner_gone, w);
}

int workers_new(sd_event *event, struct workers **ret)
{
	CLEANUP(workers_freep) struct workers *w = calloc(1, sizeof(*w));
	if (!w)
		return -ENOMEM;

	w->event = sd_event_ref(event);
	w->spawner = -1;
	TAILQ_INIT(&w->queue);

	int r = start_spawner(w);
	if (r >= 0)
		r = sd_event_add_time(event, &w->timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_timer,
		                      w);
	if (r < 0)
		return r;
	*ret = MOVE_PTR(w);
	return 0;
}

void workers_free(struct workers *w)
{
	if (!w)
		return;
	for (struct job *job = TAILQ_FIRST(&w->queue), *next; job; job = next) {
		next = TAILQ_NEXT(job, link);
		job_free(job);
	}
	FOREACH_WORKER(worker, w) {
		job_free(worker->job);
		if (worker->state != WORKER_ABSENT)
			worker_dismiss(worker);
	}
	sd_event_source_disable_unref(w->timer);
	sd_event_source_disable_unref(w->spawner_source);
	if (w->spawner >= 0) {
		shutdown(w->spawner, SHUT_RDWR); /* Another process may hold a copy. */
		close(w->spawner);
	}
	if (w->spawner_pid > 0)
		waitpid(w->spawner_pid, NULL, 0);
	sd_event_unref(w->event);
	free(w);
}

sd_event *workers_event(const struct workers *w)
{
	return w->event;
}

uint64_t workers_cpu_ns(const struct workers *w)
{
	return w->cpu_ns;
}
