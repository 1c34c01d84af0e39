/* seccomp.h - keeps the agent from tripping a filter that the program installs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the program has asked for a seccomp filter. From then on, any system call that the
 * agent added could be fatal, so it makes none unless the program calls its API. */
bool seccomp_is_confined(void);

/* Call it before each system call of the program's that might install a filter. */
void seccomp_watch_call(long number, long a, long b, long c);

/* How many filters the calling thread has. */
uint32_t seccomp_count_filters(void);
