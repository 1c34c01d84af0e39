/* process.h - explains why one process's stacks are cut or unnamed. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

/* Records the process for duration_ns. */
void doctor_check_process(json_t *findings, pid_t pid, uint64_t duration_ns);
