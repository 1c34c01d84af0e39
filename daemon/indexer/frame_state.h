/* frame_state.h - follows the layout of a stack frame from one instruction to the next. */
#pragma once

#include "daemon/indexer/instruction.h"
#include "proto/unwind_rule.h"

#define DEPTH_UNKNOWN INT32_MIN

struct frame_state {
	int32_t depth; /* Bytes pushed since the call; -8 once the return address is popped. */
	uint8_t saved[UNWIND_SAVED_REGISTERS];
	uint8_t return_register; /* Holds the popped return address, or is NO_REGISTER. */
	bool has_frame_pointer;
	bool is_root;
};

/* At a function's first instruction. */
#define FRAME_AT_ENTRY ((struct frame_state){ .return_register = NO_REGISTER })

/* Applies the instruction. False if the return address can no longer be found. */
bool frame_state_step(struct frame_state *state, const struct instruction *in);

/* Whether both find the return address in the same place. */
bool frame_states_agree(const struct frame_state *a, const struct frame_state *b);

/* Whether the return address is on top of the stack. */
bool frame_state_can_return(const struct frame_state *state);

struct unwind_rule frame_state_rule(const struct frame_state *state);
