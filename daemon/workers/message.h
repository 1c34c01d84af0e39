/* message.h - what the main process and its children send over their packet sockets. */
#pragma once

#include <stdalign.h>

#include "daemon/workers/job.h"

enum message_type {
	MESSAGE_SPAWN,           /* To the spawner, with the new child's socket. */
	MESSAGE_PERF_EVENT_OPEN, /* To the spawner; value is the CPU. */
	MESSAGE_JOB,             /* value is the kind. */
	MESSAGE_EXTEND,
	MESSAGE_RESULT, /* value is the status. */
};

struct message_head {
	uint32_t type;
	int32_t value;
	uint64_t time_ns; /* A time limit; in a result, the CPU time used. */
};

struct message {
	struct message_head head;
	int fds[JOB_MAX_FDS];
	alignas(max_align_t) uint8_t body[JOB_MAX_BYTES];
};

int message_send(int channel, struct message_head head, const void *body, size_t body_bytes,
                 const int *fds, size_t fd_count);

/* Fills what was not sent with zeroes and -1, also on failure. -EPIPE once the peer is gone. */
int message_receive(int channel, int flags, struct message *ret);
void message_close_fds(struct message *m);
