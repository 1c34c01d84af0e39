/* unwind_rule.h - how to get from one x86-64 frame to its caller's, in 16 bytes. */
#pragma once

#include <linux/types.h>

/* DWARF's register numbers (System V psABI, "DWARF Register Number Mapping"). */
enum unwind_register {
	UNWIND_RAX,
	UNWIND_RDX,
	UNWIND_RCX,
	UNWIND_RBX,
	UNWIND_RSI,
	UNWIND_RDI,
	UNWIND_RBP,
	UNWIND_RSP,
	UNWIND_R8,
	UNWIND_R9,
	UNWIND_R10,
	UNWIND_R11,
	UNWIND_R12,
	UNWIND_R13,
	UNWIND_R14,
	UNWIND_R15,
	UNWIND_REGISTERS,
};

/* The CFA is the caller's stack pointer. The return address is at CFA - 8 unless a kind says
 * otherwise. "base" is the value of cfa_register, and "aux" that of aux_register. */
enum unwind_kind {
	UNWIND_NO_RULE,       /* The file says nothing about this address: try the frame pointer. */
	UNWIND_OFFSET,        /* CFA = base + cfa_offset */
	UNWIND_DEREF,         /* CFA = *(base + cfa_offset) + addend */
	UNWIND_DEREF_INDEXED, /* CFA = *(base + cfa_offset + aux * 8) + addend */
	UNWIND_PLT,           /* CFA = base + cfa_offset + ((pc & 15) >= addend ? 8 : 0) */
	UNWIND_RA_REGISTER,   /* CFA = base + cfa_offset, and the return address is aux. */
	UNWIND_SIGNAL,        /* rsp points at the kernel's ucontext, which holds every register. */
	UNWIND_STACK_SWITCH,  /* By frame pointer; the caller may be on another stack. */
	UNWIND_ROOT,          /* The outermost frame. */
	UNWIND_UNSUPPORTED,   /* The file has a rule that none of these kinds can express. */
};

/* Indexes of unwind_rule.saved: the registers that a callee must preserve. */
enum unwind_saved {
	UNWIND_SAVED_RBX,
	UNWIND_SAVED_RBP,
	UNWIND_SAVED_R12,
	UNWIND_SAVED_R13,
	UNWIND_SAVED_R14,
	UNWIND_SAVED_R15,
	UNWIND_SAVED_REGISTERS,
};

/* Values of unwind_rule.saved. Any other n says that the caller's value is at CFA - 8 * n. */
#define UNWIND_SLOT_UNCHANGED 0
#define UNWIND_SLOT_AT_RBP 254 /* Where rbp points, as in a realigned frame. */
#define UNWIND_SLOT_UNKNOWN 255

/* Fields that a kind does not use are zero, so that equal rules have equal bytes. */
struct unwind_rule {
	__s32 cfa_offset;
	__s16 addend;
	__u8 kind;
	__u8 cfa_register;
	__u8 saved[UNWIND_SAVED_REGISTERS];
	__u8 aux_register;
	__u8 padding;
};
_Static_assert(sizeof(struct unwind_rule) == 16, "indexes and the sampler share this layout");
