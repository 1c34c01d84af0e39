/* unwind_state.h - a stack walk in progress, which BPF can hand to the daemon half done. */
#pragma once

#include "proto/unwind_rule.h"

#define UNWIND_MAX_FRAMES 1024

/* Why a walk stopped. */
enum unwind_end {
	UNWIND_CONTINUE,
	UNWIND_END_ROOT,
	UNWIND_END_NO_USER_STACK, /* A kernel thread, or a task inside execve or exit. */
	UNWIND_END_MISS,          /* BPF lacks the rule or the mapping: the daemon goes on. */
	UNWIND_END_TOO_DEEP,
	UNWIND_END_NO_RULE,
	UNWIND_END_UNREADABLE,
	UNWIND_END_FILE_GONE,
	UNWIND_END_BAD_FILE,
	UNWIND_END_NOT_INDEXED,
	UNWIND_END_UNKNOWN_CODE,
	UNWIND_END_MAPPING_REPLACED,
	UNWIND_END_32_BIT,
	UNWIND_END_OVERLOAD,
	UNWIND_END_NOT_ADMITTED,
	UNWIND_ENDS,
};

struct unwind_state {
	__u64 pc;
	__u64 regs[UNWIND_REGISTERS];
	__u64 initial_sp;  /* The stack pointer with which the process started. */
	__u32 known;       /* A bit for each of regs that holds something. */
	__u32 deferred;    /* A bit for each that holds the address of its value, not yet read. */
	__u32 interrupted; /* Non-zero if pc came from saved registers. */
	__u32 padding;
};
_Static_assert(sizeof(struct unwind_state) == 160, "the sampler and the daemon share this layout");

static inline __u64 unwind_lookup_pc(const struct unwind_state *s)
{
	/* CALL saves the address after itself, which for a callee that never returns may lie in
	 * the next function. An interrupted pc is exact. */
	return s->interrupted ? s->pc : s->pc - 1;
}
