/* sample.h - one sample on its way from the ring to the captures. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/bpf_records.h"
#include "proto/truncation.h"

struct address_space;
struct agent_answer;
struct process;

/* Innermost first. Each pc lies within its instruction: a caller's is inside the call. */
struct user_stack {
	size_t count;
	enum unwind_end end;
	uint64_t pc[UNWIND_MAX_FRAMES];
	uint64_t sp[UNWIND_MAX_FRAMES]; /* 0 where it was not sent. */
};

struct sample {
	/* The parts of the record. */
	const struct sample_record *record;
	const struct wait_times *wait; /* Or NULL, like context and resume. */
	const struct agent_context *context;
	const __u64 *kernel_frames;
	const __u64 *user_words;
	const struct unwind_state *resume;

	const struct stack_page_record *pages;
	size_t page_count;

	struct process *process;
	struct address_space *space; /* As it was when the sample was taken. */

	/* Set once the sample is finished. */
	const struct user_stack *stack;
	const struct agent_answer *answer; /* NULL without one. */
	uint32_t perf_map_version;
};

/* Sets the parts of the record, which must be aligned to 8 bytes. False if it is malformed. */
bool sample_parse(struct sample *sample, const void *record, size_t len);
