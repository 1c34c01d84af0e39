/* client.h - asks the daemon for things over its control socket. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "proto/control.h"

struct query;

/* A connected socket, or a negative errno. Logs nothing. */
int client_connect(void);

/* Whether client_connect's error means that no daemon is running. */
bool client_daemon_is_absent(int error);

/* Sends a request that has no arguments; the caller owns the reply. Logs its failure. */
int client_request(enum control_verb verb, json_t **ret_reply);

/* Has the daemon write its history out up to now. Logs nothing: history can be read without a
 * daemon, and client_daemon_is_absent tells that case from the others. */
int client_flush(void);

/* Initialise with CLIENT_RECORDING_NONE. */
struct client_recording {
	int fd;               /* Blocking; yields .profd bytes until the recording ends. */
	pid_t private_daemon; /* 0 if the host's daemon serves it. */
	pid_t first_pid;      /* The target's, if the daemon has another number for it; or 0. */
};
#define CLIENT_RECORDING_NONE ((struct client_recording){ .fd = -1 })

/* Starts a recording on the host's daemon or, with none running, on a private one, and returns
 * once sampling has begun. Logs its failure. A daemon in an outer PID namespace has other numbers
 * for the target's tasks; they replace those in filter, which may be NULL. */
int client_recording_start(const struct control_record *record, struct query *filter,
                           struct client_recording *ret);

/* Asks for the end. Go on reading fd until it yields no more. Async-signal-safe. */
void client_recording_stop(const struct client_recording *recording);

/* Closes fd and reaps the private daemon. Suits CLEANUP. */
void client_recording_release(struct client_recording *recording);
