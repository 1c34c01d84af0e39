/* cfi_rule.c - translates one row of DWARF call frame information into an unwind rule. */
#include "daemon/indexer/cfi_rule.h"

#include <dwarf.h>
#include <stdbool.h>
#include <string.h>

#include "daemon/indexer/rule_table.h"

#define DWARF_RIP 16

/* What is left of an expression. The take functions consume an operation if it matches. */
struct expression {
	const Dwarf_Op *ops;
	size_t count;
};

/* Where the caller's value of a register is. */
struct location {
	enum {
		LOCATION_UNDEFINED,
		LOCATION_UNCHANGED,
		LOCATION_AT_CFA, /* In memory at CFA + value. */
		LOCATION_IS_CFA,
		LOCATION_AT_RBP,
		LOCATION_REGISTER, /* In the register numbered value. */
		LOCATION_OTHER,
	} kind;
	int64_t value;
};

static const Dwarf_Op *take_between(struct expression *e, unsigned first, unsigned last)
{
	if (e->count == 0 || e->ops->atom < first || e->ops->atom > last)
		return NULL;
	e->count--;
	return e->ops++;
}

static const Dwarf_Op *take(struct expression *e, unsigned atom)
{
	return take_between(e, atom, atom);
}

static bool take_register(struct expression *e, uint64_t *ret_register, int64_t *ret_offset)
{
	const Dwarf_Op *op = take(e, DW_OP_bregx);

	if (op) {
		*ret_register = op->number;
		*ret_offset = (int64_t)op->number2;
		return true;
	}
	op = take_between(e, DW_OP_breg0, DW_OP_breg31);
	if (op) {
		*ret_register = (uint64_t)op->atom - DW_OP_breg0;
		*ret_offset = (int64_t)op->number;
	}
	return op;
}

/* Consumes an added constant, however it is spelled. 0 if there is none. */
static int64_t take_addend(struct expression *e)
{
	const Dwarf_Op *op = take(e, DW_OP_plus_uconst);

	if (op)
		return (int64_t)op->number;
	if (e->count < 2 || e->ops[1].atom != DW_OP_plus)
		return 0;

	op = take_between(e, DW_OP_const1u, DW_OP_consts);
	if (op && take(e, DW_OP_plus))
		return (int64_t)op->number;
	op = take_between(e, DW_OP_lit0, DW_OP_lit31);
	return op && take(e, DW_OP_plus) ? op->atom - DW_OP_lit0 : 0;
}

/* After "base; rip", linkers write: ((rip & 15) >= N) << 3, added. */
static bool take_plt_tail(struct expression *e, struct unwind_rule *rule)
{
	if (!take(e, DW_OP_lit15) || !take(e, DW_OP_and))
		return false;

	const Dwarf_Op *threshold = take_between(e, DW_OP_lit0, DW_OP_lit15);
	if (!threshold)
		return false;

	rule->kind = UNWIND_PLT;
	rule->addend = (int16_t)(threshold->atom - DW_OP_lit0);
	return take(e, DW_OP_ge) && take(e, DW_OP_lit3) && take(e, DW_OP_shl) &&
	       take(e, DW_OP_plus);
}

static bool take_dereference(struct expression *e, enum unwind_kind kind, struct unwind_rule *rule)
{
	if (!take(e, DW_OP_deref))
		return false;

	int64_t addend = take_addend(e);
	rule->kind = (uint8_t)kind;
	rule->addend = (int16_t)addend;
	return rule->addend == addend;
}

static bool take_cfa(struct expression *e, struct unwind_rule *rule)
{
	uint64_t number;
	int64_t offset;

	if (!take_register(e, &number, &offset) || number >= UNWIND_REGISTERS ||
	    offset != (int32_t)offset)
		return false;
	rule->kind = UNWIND_OFFSET;
	rule->cfa_register = (uint8_t)number;
	rule->cfa_offset = (int32_t)offset;

	if (e->count == 0)
		return true;
	if (!take_register(e, &number, &offset))
		return take_dereference(e, UNWIND_DEREF, rule);
	if (offset != 0 || number > DWARF_RIP)
		return false;
	if (number == DWARF_RIP)
		return take_plt_tail(e, rule);

	/* OpenSSL's big-number code keeps the old stack pointer above an array. */
	rule->aux_register = (uint8_t)number;
	return take(e, DW_OP_lit8) && take(e, DW_OP_mul) && take(e, DW_OP_plus) &&
	       take_dereference(e, UNWIND_DEREF_INDEXED, rule);
}

static struct location parse_location(struct expression *e)
{
	const Dwarf_Op *in_register = take(e, DW_OP_regx);
	uint64_t number;
	int64_t offset;

	if (in_register)
		return (struct location){ LOCATION_REGISTER, (int64_t)in_register->number };

	/* libdw also puts this in front of an expression that does not use it. */
	take(e, DW_OP_call_frame_cfa);
	if (take(e, DW_OP_stack_value))
		return (struct location){ .kind = LOCATION_IS_CFA };
	if (take_register(e, &number, &offset))
		return (struct location){ .kind = number == UNWIND_RBP && offset == 0
			                                  ? LOCATION_AT_RBP
			                                  : LOCATION_OTHER };
	return (struct location){ LOCATION_AT_CFA, take_addend(e) };
}

static struct location locate(Dwarf_Frame *frame, int number)
{
	Dwarf_Op storage[3];
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, storage, &ops, &count) != 0)
		return (struct location){ .kind = LOCATION_OTHER };
	if (count == 0)
		return (struct location){ .kind = ops ? LOCATION_UNDEFINED : LOCATION_UNCHANGED };

	struct expression e = { ops, count };
	struct location location = parse_location(&e);
	return e.count == 0 ? location : (struct location){ .kind = LOCATION_OTHER };
}

static uint8_t slot_of(struct location location)
{
	switch (location.kind) {
	case LOCATION_UNDEFINED: /* libdw 0.188 says this of rbx when the table is silent. */
	case LOCATION_UNCHANGED:
		return UNWIND_SLOT_UNCHANGED;
	case LOCATION_AT_RBP:
		return UNWIND_SLOT_AT_RBP;
	case LOCATION_AT_CFA:
		if (location.value < 0 && location.value % 8 == 0 &&
		    location.value / 8 > -UNWIND_SLOT_AT_RBP)
			return (uint8_t)(location.value / -8);
		return UNWIND_SLOT_UNKNOWN;
	default:
		return UNWIND_SLOT_UNKNOWN;
	}
}

static bool place_return_address(struct location location, struct unwind_rule *rule)
{
	if (location.kind == LOCATION_AT_CFA)
		return location.value == -8;
	if (location.kind != LOCATION_REGISTER || rule->kind != UNWIND_OFFSET ||
	    (uint64_t)location.value >= UNWIND_REGISTERS)
		return false;

	rule->kind = UNWIND_RA_REGISTER;
	rule->aux_register = (uint8_t)location.value;
	return true;
}

/* In longjmp, the CFA is the jump buffer, and a register holds the caller's stack pointer. */
static struct unwind_rule rule_for_jump(struct unwind_rule rule, struct location stack_pointer)
{
	if (rule.kind != UNWIND_RA_REGISTER || stack_pointer.kind != LOCATION_REGISTER ||
	    (uint64_t)stack_pointer.value >= UNWIND_REGISTERS)
		return (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED };

	rule.cfa_register = (uint8_t)stack_pointer.value;
	rule.cfa_offset = 0;
	memset(rule.saved, UNWIND_SLOT_UNKNOWN, sizeof(rule.saved));
	return rule;
}

struct unwind_rule cfi_rule_of(Dwarf_Frame *frame)
{
	const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };
	struct unwind_rule rule = { 0 };
	bool is_signal_frame = false;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != DWARF_RIP)
		return unsupported;

	struct location return_address = locate(frame, DWARF_RIP);
	if (return_address.kind == LOCATION_UNDEFINED)
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (dwarf_frame_cfa(frame, &ops, &count) != 0)
		return unsupported;

	struct expression cfa = { ops, count };
	if (!take_cfa(&cfa, &rule) || cfa.count > 0)
		return unsupported;
	if (is_signal_frame && rule.kind == UNWIND_DEREF)
		return (struct unwind_rule){ .kind = UNWIND_SIGNAL };
	if (!place_return_address(return_address, &rule))
		return unsupported;

	struct location stack_pointer = locate(frame, UNWIND_RSP);
	if (stack_pointer.kind != LOCATION_IS_CFA)
		return rule_for_jump(rule, stack_pointer);

	for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++)
		rule.saved[i] = slot_of(locate(frame, saved_registers[i]));
	return rule;
}
