/* server.h - accepts clients on the control socket, within limits. */
#pragma once

#include "base/macros.h"

struct daemon;
struct server;

/* Listens in the runtime directory. Given a private_fd instead of -1, it serves that connection
 * alone and then ends the event loop. Logs its failures. */
int server_new(struct daemon *d, int private_fd, struct server **ret);
/* Lets running recordings have their samples first. */
void server_free(struct server *s);
DEFINE_CLEANUP(struct server *, server_free)
