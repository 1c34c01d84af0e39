/* context.h - where BPF finds a thread's labels and span. */
#pragma once

#include <stdint.h>

/* The values of agent_registration's fields of the same names. */
int64_t context_offset(void);
int64_t context_otel_offset(void);
