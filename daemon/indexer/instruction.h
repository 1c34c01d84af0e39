/* instruction.h - what one x86-64 instruction does to the flow of control and to the stack. */
#pragma once

#include "base/cursor.h"

#define NO_REGISTER UINT8_MAX

enum flow {
	FLOW_NEXT,
	FLOW_PADDING, /* Does nothing, and goes on to the next. */
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_RETURN,
	FLOW_STOP, /* Traps, or is not an instruction. */
};

enum stack_effect {
	STACK_KEEP,
	STACK_PUSH,       /* reg, or something else. */
	STACK_POP,        /* Into reg, or somewhere else. */
	STACK_ADD,        /* rsp += amount */
	STACK_FROM_FRAME, /* rsp = rbp + amount */
	STACK_LEAVE,
	STACK_SET_FRAME,   /* rbp = rsp */
	STACK_CLEAR_FRAME, /* rbp = 0 */
	STACK_LOSE,        /* Any other change of rsp. */
};

struct instruction {
	uint64_t address;
	uint64_t target; /* Of a direct call or jump, or what a rip-relative lea computes; or 0. */
	uint64_t memory; /* The address of any other rip-relative operand, or 0. */
	int32_t amount;
	uint16_t written; /* A bit for each enum unwind_register. */
	uint8_t length;
	uint8_t flow;
	uint8_t effect;
	uint8_t reg;
};

/* Consumes at least one byte of code, which is not empty and lies at address. */
struct instruction instruction_decode(struct cursor *code, uint64_t address);

/* The length of the rt_sigreturn call with which code starts, or 0. */
size_t sigreturn_length(struct cursor code);

/* Whether this is where glibc has a function that makecontext started return to. */
bool is_context_exit(struct cursor code);
