/* python_layouts.h - where each version of CPython keeps what the adapter reads, on x86-64.
 *
 * tests/workloads/runtimes/python_offsets.c checks a row against that version's headers. */
#pragma once

#include <stdint.h>

struct python_layout {
	uint8_t minor;
	uint8_t thread_frame; /* frame, cframe or current_frame */
	uint8_t thread_id;    /* Only where the thread's state is in a thread-local variable. */
	uint16_t thread_root_cframe;
	uint8_t cframe_frame;
	uint8_t cframe_previous;
	uint8_t frame_previous;
	uint8_t frame_code;
	uint8_t frame_instruction; /* f_lasti, prev_instr or instr_ptr */
	uint8_t frame_owner;
	uint8_t frame_is_entry;
	uint8_t code_name;
	uint8_t code_filename;
	uint8_t code_first_line;
	uint8_t code_line_table;
	uint8_t code_instructions;
	uint8_t ascii_data;
	uint8_t compact_data;
};

/* The same in every version. */
enum {
	PYTHON_OBJECT_TYPE = 8,
	PYTHON_OBJECT_SIZE = 16, /* Of bytes and of str. */
	PYTHON_BYTES_DATA = 32,
	PYTHON_STR_STATE = 32,
	PYTHON_STR_KIND_SHIFT = 2,
	PYTHON_STR_COMPACT = 1 << 5,
	PYTHON_STR_ASCII = 1 << 6,
	PYTHON_OWNED_BY_GENERATOR = 1,
	PYTHON_OWNED_BY_C = 3, /* And up: a frame that only marks an entry to the loop. */
};

/* clang-format off */
static const struct python_layout python_layouts[] = {
	/*    thread         cframe  frame                code                     str */
	{  9, 24,   0,   0,  0,  0,  24, 32, 104,  0,  0, 112, 104, 40, 120,   0,  48, 72 },
	{ 10, 24,   0,   0,  0,  0,  24, 32,  96,  0,  0, 112, 104, 40, 120,   0,  48, 72 },
	{ 11, 56,   0, 336,  8, 16,  48, 32,  56, 69, 68, 120, 112, 72, 136, 184,  48, 72 },
	{ 12, 56,   0, 272,  0,  8,   8,  0,  56, 70,  0, 120, 112, 68, 136, 192,  40, 56 },
	{ 13, 72,   0,   0,  0,  0,   8,  0,  56, 70,  0, 120, 112, 68, 136, 200,  40, 56 },
	{ 14, 72,   0,   0,  0,  0,   8,  0,  56, 74,  0, 120, 112, 68, 136, 208,  40, 56 },
	{ 15, 72, 176,   0,  0,  0,   8,  0,  56, 74,  0, 120, 112, 68, 136, 208,  40, 56 },
};
/* clang-format on */
