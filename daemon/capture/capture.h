/* capture.h - one recording in progress: a clock, a filter and a sink. */
#pragma once

#include <sys/types.h>

#include "daemon/capture/encoder.h"
#include "proto/control.h"

struct capture;
struct config;

struct capture_sink {
	/* Takes whole blocks. Returns 0, 1 to ask for a new segment, or a negative errno if the
	 * bytes are lost, which also ends the segment. */
	int (*write)(const void *data, size_t len, void *userdata);
	/* The rest may be NULL. sync follows a write that held samples or losses. */
	void (*sync)(void *userdata);
	void (*end_segment)(void *userdata);
	bool (*is_congested)(void *userdata);
	void *userdata;
};

/* Who asked. One without privilege gets only what it could ptrace, and no kernel frames. */
struct requester {
	pid_t pid;
	uid_t uid;
	gid_t gid;
	bool is_privileged;
};

struct capture_spec {
	bool is_history; /* It takes the samples marked for it, whatever the target. */
	struct control_record record;
	struct requester requester;
	struct capture_sink sink;
};

struct capture_losses {
	uint64_t slow_reader;
	uint64_t store_write;
};

/* What all captures share. It outlives them. */
struct capture_environment {
	struct name_sources sources;
	const struct config *config;
	struct capture_losses losses;
};

/* follower_bit is the one that marks the processes of its tree. */
int capture_new(const struct capture_spec *spec, uint32_t follower_bit,
                struct capture_environment *environment, struct capture **ret);
void capture_free(struct capture *c);
DEFINE_CLEANUP(struct capture *, capture_free)

/* It takes no sample from before this. */
void capture_begin(struct capture *c);

const struct capture_spec *capture_spec(const struct capture *c);

bool capture_selects(const struct capture *c, const struct process *p);

/* The interval at which it wants the process's waits, or may once more is known; 0 if not at all.
 */
uint64_t capture_wait_period_ns(const struct capture *c, const struct process *p);

/* The weight with which the capture takes the sample, or for a wait its interval; 0 if it does not.
 */
uint64_t capture_weight_ns(const struct capture *c, const struct sample *sample);
void capture_add(struct capture *c, const struct sample *sample, uint64_t weight_ns);
void capture_count_loss(struct capture *c, const char *name, uint64_t count);

/* Takes no sample from after now. Those from before may still be on their way. */
void capture_stop(struct capture *c);
bool capture_is_stopped(const struct capture *c);

void capture_flush(struct capture *c);

/* Flushes, and begins a segment with the present config and this period in its header. */
void capture_rotate(struct capture *c, uint64_t period_ns);
