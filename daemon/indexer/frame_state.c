/* frame_state.c - follows the layout of a stack frame from one instruction to the next. */
#include "daemon/indexer/frame_state.h"

#include "daemon/indexer/rule_table.h"

#define MAX_DEPTH (1 << 30)

/* "push %rbp; mov %rsp, %rbp" leaves this depth, and the old rbp in this slot. */
#define FRAME_POINTER_DEPTH 8
#define FRAME_POINTER_SLOT 2

/* The slot, as unwind_rule.saved counts them, that the stack pointer points at. */
static int32_t top_slot(const struct frame_state *s)
{
	return s->depth / 8 + 1;
}

static void set_depth(struct frame_state *s, int64_t depth)
{
	s->depth = depth >= -8 && depth <= MAX_DEPTH ? (int32_t)depth : DEPTH_UNKNOWN;
	if (s->depth == DEPTH_UNKNOWN)
		return;

	/* A function restores a register before it gives up the slot that held it. */
	for (size_t i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		if (s->saved[i] != UNWIND_SLOT_UNKNOWN && s->saved[i] > top_slot(s))
			s->saved[i] = UNWIND_SLOT_UNCHANGED;
	if (s->depth < FRAME_POINTER_DEPTH)
		s->has_frame_pointer = false;
}

static void grow(struct frame_state *s, int64_t bytes)
{
	if (s->depth != DEPTH_UNKNOWN)
		set_depth(s, s->depth + bytes);
}

static void restore_from_frame(struct frame_state *s, int32_t offset)
{
	set_depth(s, s->has_frame_pointer ? FRAME_POINTER_DEPTH - (int64_t)offset : DEPTH_UNKNOWN);
}

static void note_writes(struct frame_state *s, unsigned written)
{
	for (size_t i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		if ((written & 1U << saved_registers[i]) && s->saved[i] == UNWIND_SLOT_UNCHANGED)
			s->saved[i] = UNWIND_SLOT_UNKNOWN;
	if (written & 1U << UNWIND_RBP)
		s->has_frame_pointer = false;
}

static void push(struct frame_state *s, uint8_t reg)
{
	grow(s, 8);
	if (s->depth == DEPTH_UNKNOWN || s->depth % 8 != 0 || top_slot(s) >= UNWIND_SLOT_AT_RBP)
		return;
	for (size_t i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		if (saved_registers[i] == reg && s->saved[i] == UNWIND_SLOT_UNCHANGED)
			s->saved[i] = (uint8_t)top_slot(s);
}

/* As in vfork, whose child would overwrite a return address that was left on the stack. */
static bool step_without_return_address(struct frame_state *s, const struct instruction *in)
{
	if (in->effect == STACK_PUSH && in->reg == s->return_register) {
		s->return_register = NO_REGISTER;
		s->depth = 0;
		return true;
	}
	note_writes(s, in->written);
	return in->effect == STACK_KEEP && in->flow != FLOW_CALL &&
	       !(in->written & 1U << s->return_register);
}

static void apply_effect(struct frame_state *s, const struct instruction *in)
{
	switch (in->effect) {
	case STACK_PUSH:
		push(s, in->reg);
		break;
	case STACK_POP:
		if (s->depth == 0)
			s->return_register = in->reg;
		grow(s, -8);
		break;
	case STACK_ADD:
		grow(s, -(int64_t)in->amount);
		break;
	case STACK_FROM_FRAME:
		restore_from_frame(s, in->amount);
		break;
	case STACK_SET_FRAME:
		s->has_frame_pointer = s->depth == FRAME_POINTER_DEPTH &&
		                       s->saved[UNWIND_SAVED_RBP] == FRAME_POINTER_SLOT;
		break;
	case STACK_LOSE:
		s->depth = DEPTH_UNKNOWN;
		break;
	default:
		break;
	}
}

bool frame_state_step(struct frame_state *state, const struct instruction *in)
{
	if (state->is_root)
		return true;
	if (state->return_register != NO_REGISTER)
		return step_without_return_address(state, in);

	if (in->effect == STACK_CLEAR_FRAME && state->depth == 0 &&
	    state->saved[UNWIND_SAVED_RBP] == UNWIND_SLOT_UNCHANGED) {
		/* The psABI has the outermost frame mark itself so ("Process Initialization"). */
		state->is_root = true;
		return true;
	}
	if (in->effect == STACK_LEAVE) {
		restore_from_frame(state, 8);
	} else {
		note_writes(state, in->written);
		apply_effect(state, in);
	}

	if (state->depth == DEPTH_UNKNOWN)
		return state->has_frame_pointer;
	return state->depth >= 0 || state->return_register != NO_REGISTER;
}

bool frame_states_agree(const struct frame_state *a, const struct frame_state *b)
{
	if (a->is_root || b->is_root)
		return a->is_root == b->is_root;
	if (a->has_frame_pointer || b->has_frame_pointer)
		return a->has_frame_pointer == b->has_frame_pointer;
	return a->depth == b->depth && a->return_register == b->return_register;
}

bool frame_state_can_return(const struct frame_state *state)
{
	return !state->is_root && state->depth == 0;
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
	struct unwind_rule rule =
		rule_at_depth(state->has_frame_pointer ? FRAME_POINTER_DEPTH : state->depth);

	if (state->is_root)
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (state->has_frame_pointer)
		rule.cfa_register = UNWIND_RBP;
	if (state->return_register != NO_REGISTER) {
		rule.kind = UNWIND_RA_REGISTER;
		rule.aux_register = state->return_register;
	}
	memcpy(rule.saved, state->saved, sizeof(rule.saved));
	return rule;
}
