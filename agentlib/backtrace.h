/* backtrace.h - the agent's own walk of the native stack, for cstack=agent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Does all that a walk could not do in a signal handler. Call it before the first. */
void backtrace_prepare(void);

/* Stores the interrupted pc and its callers' return addresses, and says whether the last of them
 * is the root. sps, unless NULL, gets each frame's stack pointer. Async-signal-safe. */
size_t backtrace_walk(const void *ucontext, uintptr_t *pcs, uintptr_t *sps, size_t max,
                      bool *ret_whole);

/* The same, as a profd_backtracer. */
size_t backtrace_default(void *ucontext, uintptr_t *pcs, size_t max);
