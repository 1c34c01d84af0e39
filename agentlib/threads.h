/* threads.h - an alternate signal stack for each thread. */
#pragma once

#include "agentlib/system.h"
#include "proto/agent_bpf.h"

/* Large, since the program's own SA_ONSTACK handlers run on it too; only what is touched costs
 * memory. Smaller than a huge page, so that one touch cannot cost one. */
#define THREAD_STACK_BYTES AGENT_TAGGED_STACK_BYTES

/* The lowest address of this thread's stack, or NULL. The thread's alternate stack may be
 * another, which the program installed. */
extern THREAD_LOCAL char *thread_stack;

/* From now on, pthread_create gives each new thread a stack. The offset goes into their tags. */
void threads_enable(int64_t otel_offset);
