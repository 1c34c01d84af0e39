/* cfi_program.c - skims a call frame program for the rows that only move the CFA's offset. */
#include "daemon/indexer/cfi_program.h"

#include <dwarf.h>

/* Three instructions keep an operand in the low bits of their opcode (DWARF 5, 7.24). */
#define INLINE_OPERAND 0x3f

/* A signed LEB128 has the same length as an unsigned one. */
static void skip_operands(struct cursor *program, uint8_t opcode)
{
	switch (opcode > INLINE_OPERAND ? opcode & ~INLINE_OPERAND : opcode) {
	case DW_CFA_restore:
	case DW_CFA_remember_state:
	case DW_CFA_restore_state:
		break;
	case DW_CFA_offset:
	case DW_CFA_restore_extended:
	case DW_CFA_undefined:
	case DW_CFA_same_value:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset_sf:
		cursor_uleb128(program);
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_register:
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
		cursor_uleb128(program);
		cursor_uleb128(program);
		break;
	default:
		program->failed = true;
	}
}

/* Whether the instruction ends a row, and after how many bytes of code. */
static bool read_advance(struct cursor *program, uint8_t opcode, uint64_t *ret)
{
	if ((opcode & ~INLINE_OPERAND) == DW_CFA_advance_loc)
		*ret = opcode & INLINE_OPERAND;
	else if (opcode == DW_CFA_advance_loc1)
		*ret = cursor_u8(program);
	else if (opcode == DW_CFA_advance_loc2)
		*ret = cursor_u16(program);
	else if (opcode == DW_CFA_advance_loc4)
		*ret = cursor_u32(program);
	else
		return false;
	return true;
}

struct cfi_step cfi_program_next(struct cursor *program)
{
	struct cfi_step step = { 0 };
	uint64_t offset = UINT64_MAX;
	bool changes_more = false;

	while (step.length == 0 && cursor_left(program)) {
		uint8_t opcode = cursor_u8(program);

		if (opcode == DW_CFA_def_cfa_offset) {
			offset = cursor_uleb128(program);
		} else if (opcode == DW_CFA_GNU_args_size) {
			cursor_uleb128(program);
		} else if (opcode != DW_CFA_nop && !read_advance(program, opcode, &step.length)) {
			skip_operands(program, opcode);
			changes_more = true;
		}
	}
	if (step.length == 0)
		step.length = UINT64_MAX;
	step.only_moves_cfa = !changes_more && !program->failed && offset <= INT32_MAX;
	step.cfa_offset = (int32_t)offset;
	return step;
}
