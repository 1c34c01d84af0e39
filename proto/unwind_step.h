/* unwind_step.h - moves from one x86-64 frame to its caller's. BPF and the daemon both run this.
 *
 * The file that includes it first defines struct unwind_memory and
 *   bool unwind_read(struct unwind_memory *, __u64 address, __u64 *ret);
 */
#pragma once

#include <stdbool.h>

#include "proto/unwind_state.h"

#define UNWIND_INLINE static inline __attribute__((always_inline))

#define UNWIND_BIT(reg) (1U << (reg))
#define UNWIND_CALLEE_SAVED                                                                        \
	(UNWIND_BIT(UNWIND_RBX) | UNWIND_BIT(UNWIND_RBP) | UNWIND_BIT(UNWIND_R12) |                \
	 UNWIND_BIT(UNWIND_R13) | UNWIND_BIT(UNWIND_R14) | UNWIND_BIT(UNWIND_R15))

/* A frame pointer further than this above the stack pointer is taken for ordinary data. */
#define UNWIND_MAX_FRAME_POINTER_STEP (1 << 20)

/* Offsets within the ucontext that the kernel pushes for a signal handler (sigcontext.h). */
#define UNWIND_UCONTEXT_STACK 16
#define UNWIND_UCONTEXT_GREG(index) (40 + 8 * (index))
#define UNWIND_UCONTEXT_RSP UNWIND_UCONTEXT_GREG(15)
#define UNWIND_UCONTEXT_RIP UNWIND_UCONTEXT_GREG(16)

UNWIND_INLINE bool unwind_register_value(struct unwind_state *s, struct unwind_memory *memory,
                                         __u32 reg, __u64 *ret)
{
	reg &= UNWIND_REGISTERS - 1;
	if (!(s->known & UNWIND_BIT(reg)))
		return false;
	*ret = s->regs[reg];
	return !(s->deferred & UNWIND_BIT(reg)) || unwind_read(memory, *ret, ret);
}

UNWIND_INLINE void unwind_defer(struct unwind_state *s, __u32 reg, __u64 address)
{
	s->regs[reg] = address;
	s->known |= UNWIND_BIT(reg);
	s->deferred |= UNWIND_BIT(reg);
}

UNWIND_INLINE void unwind_restore(struct unwind_state *s, __u32 reg, __u8 slot, __u64 cfa)
{
	if (slot >= UNWIND_SLOT_AT_RBP)
		s->known &= ~UNWIND_BIT(reg);
	else if (slot != UNWIND_SLOT_UNCHANGED)
		unwind_defer(s, reg, cfa - 8 * (__u64)slot);
}

UNWIND_INLINE enum unwind_end unwind_enter_caller(struct unwind_state *s, __u64 pc, __u64 sp,
                                                  bool interrupted)
{
	s->pc = pc;
	s->interrupted = interrupted;
	s->regs[UNWIND_RSP] = sp;
	s->known |= UNWIND_BIT(UNWIND_RSP);
	/* Code that starts a thread or a coroutine marks the end with a null return address. */
	return pc == 0 && !interrupted ? UNWIND_END_ROOT : UNWIND_CONTINUE;
}

UNWIND_INLINE enum unwind_end unwind_signal_frame(struct unwind_state *s,
                                                  struct unwind_memory *memory)
{
	__u64 context = s->regs[UNWIND_RSP], pc = 0, sp = 0;

	if (!unwind_read(memory, context + UNWIND_UCONTEXT_RSP, &sp) ||
	    !unwind_read(memory, context + UNWIND_UCONTEXT_RIP, &pc))
		return UNWIND_END_UNREADABLE;

	for (__u32 i = 0; i < 8; i++)
		unwind_defer(s, UNWIND_R8 + i, context + UNWIND_UCONTEXT_GREG((__u64)i));
	unwind_defer(s, UNWIND_RDI, context + UNWIND_UCONTEXT_GREG(8));
	unwind_defer(s, UNWIND_RSI, context + UNWIND_UCONTEXT_GREG(9));
	unwind_defer(s, UNWIND_RBP, context + UNWIND_UCONTEXT_GREG(10));
	unwind_defer(s, UNWIND_RBX, context + UNWIND_UCONTEXT_GREG(11));
	unwind_defer(s, UNWIND_RDX, context + UNWIND_UCONTEXT_GREG(12));
	unwind_defer(s, UNWIND_RAX, context + UNWIND_UCONTEXT_GREG(13));
	unwind_defer(s, UNWIND_RCX, context + UNWIND_UCONTEXT_GREG(14));
	return unwind_enter_caller(s, pc, sp, true);
}

UNWIND_INLINE enum unwind_end unwind_frame_pointer(struct unwind_state *s,
                                                   struct unwind_memory *memory, bool same_stack)
{
	__u64 fp = 0, pc = 0;

	if (!unwind_register_value(s, memory, UNWIND_RBP, &fp) || fp == 0 || fp % 8 != 0)
		return UNWIND_END_NO_RULE;
	if (same_stack && fp - s->regs[UNWIND_RSP] > UNWIND_MAX_FRAME_POINTER_STEP)
		return UNWIND_END_NO_RULE;
	if (!unwind_read(memory, fp + 8, &pc))
		return UNWIND_END_UNREADABLE;
	if (pc == 0)
		return UNWIND_END_NO_RULE;

	/* Nothing says where this frame put the other registers. */
	s->known = 0;
	unwind_defer(s, UNWIND_RBP, fp);
	return unwind_enter_caller(s, pc, fp + 16, false);
}

UNWIND_INLINE enum unwind_end unwind_find_cfa(struct unwind_state *s,
                                              const struct unwind_rule *rule,
                                              struct unwind_memory *memory, __u64 *ret)
{
	__u64 cfa = s->regs[UNWIND_RSP], index = 0;

	if (rule->cfa_register != UNWIND_RSP &&
	    !unwind_register_value(s, memory, rule->cfa_register, &cfa))
		return UNWIND_END_NO_RULE;
	cfa += (__u64)(__s64)rule->cfa_offset;

	if (rule->kind == UNWIND_PLT && (__s64)(s->pc & 15) >= rule->addend)
		cfa += 8;
	if (rule->kind == UNWIND_DEREF_INDEXED &&
	    !unwind_register_value(s, memory, rule->aux_register, &index))
		return UNWIND_END_NO_RULE;
	if (rule->kind == UNWIND_DEREF || rule->kind == UNWIND_DEREF_INDEXED) {
		if (!unwind_read(memory, cfa + index * 8, &cfa))
			return UNWIND_END_UNREADABLE;
		cfa += (__u64)(__s64)rule->addend;
	}
	*ret = cfa;
	return UNWIND_CONTINUE;
}

UNWIND_INLINE enum unwind_end unwind_by_cfa(struct unwind_state *s, const struct unwind_rule *rule,
                                            struct unwind_memory *memory)
{
	__u64 cfa = 0, pc = 0, fp = 0;
	enum unwind_end end = unwind_find_cfa(s, rule, memory, &cfa);

	if (end != UNWIND_CONTINUE)
		return end;

	if (rule->kind == UNWIND_RA_REGISTER) {
		if (!unwind_register_value(s, memory, rule->aux_register, &pc))
			return UNWIND_END_NO_RULE;
	} else if (cfa == s->regs[UNWIND_RSP]) {
		return UNWIND_END_NO_RULE;
	} else if (!unwind_read(memory, cfa - 8, &pc)) {
		return UNWIND_END_UNREADABLE;
	}

	bool rbp_saved_at_itself = rule->saved[UNWIND_SAVED_RBP] == UNWIND_SLOT_AT_RBP &&
	                           unwind_register_value(s, memory, UNWIND_RBP, &fp);

	/* A callee may clobber the other registers. They are still trusted in the caller of the
	 * interrupted frame: OpenSSL's assembly keeps a CFA in rax across calls to its own leaves.
	 */
	if (!s->interrupted)
		s->known &= UNWIND_CALLEE_SAVED;

	unwind_restore(s, UNWIND_RBX, rule->saved[UNWIND_SAVED_RBX], cfa);
	unwind_restore(s, UNWIND_RBP, rule->saved[UNWIND_SAVED_RBP], cfa);
	unwind_restore(s, UNWIND_R12, rule->saved[UNWIND_SAVED_R12], cfa);
	unwind_restore(s, UNWIND_R13, rule->saved[UNWIND_SAVED_R13], cfa);
	unwind_restore(s, UNWIND_R14, rule->saved[UNWIND_SAVED_R14], cfa);
	unwind_restore(s, UNWIND_R15, rule->saved[UNWIND_SAVED_R15], cfa);
	if (rbp_saved_at_itself)
		unwind_defer(s, UNWIND_RBP, fp);
	return unwind_enter_caller(s, pc, cfa, false);
}

/* Applies the rule for unwind_lookup_pc(s). On UNWIND_CONTINUE, s describes the caller. */
UNWIND_INLINE enum unwind_end unwind_step(struct unwind_state *s, const struct unwind_rule *rule,
                                          struct unwind_memory *memory)
{
	switch (rule->kind) {
	case UNWIND_OFFSET:
	case UNWIND_DEREF:
	case UNWIND_DEREF_INDEXED:
	case UNWIND_PLT:
	case UNWIND_RA_REGISTER:
		return unwind_by_cfa(s, rule, memory);
	case UNWIND_SIGNAL:
		return unwind_signal_frame(s, memory);
	case UNWIND_ROOT:
		return UNWIND_END_ROOT;
	case UNWIND_NO_RULE:
	case UNWIND_STACK_SWITCH:
		/* The loader's entry point has no rule, but it stands where the kernel left it. */
		if (s->regs[UNWIND_RSP] == s->initial_sp)
			return UNWIND_END_ROOT;
		return unwind_frame_pointer(s, memory, rule->kind == UNWIND_NO_RULE);
	default:
		return UNWIND_END_NO_RULE;
	}
}
