/* cfi_program.h - skims a call frame program for the rows that only move the CFA's offset.
 *
 * libdw runs a program from its start for every row that it is asked for, which takes quadratic
 * time in a long function. Most rows of such a function follow a push or a pop, and can be had
 * from the row before. */
#pragma once

#include "base/cursor.h"

struct cfi_step {
	uint64_t length; /* Of the code that the row covers; UINT64_MAX for the last row. */
	bool only_moves_cfa;
	int32_t cfa_offset;
};

/* Consumes the instructions of one row. After one that is not known, program has failed. */
struct cfi_step cfi_program_next(struct cursor *program);
