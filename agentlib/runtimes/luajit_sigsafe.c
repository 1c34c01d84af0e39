/* luajit_sigsafe.c - reads the structures of LuaJIT 2.1.
 *
 * Below a frame's base lie its function and then the link to its caller (lj_frame.h). */
#include <string.h>

#include "agentlib/runtimes/lua_vm.h"
#include "agentlib/runtimes/luajit_layout.h"
#include "base/cursor.h"
#include "base/macros.h"

#define SLOT sizeof(uint64_t)
#define DEBUG_BYTES_MAX 16384
#define CALLEE_SAVED_REGISTERS 6
#define FRAMES_CHECKED 4
#define C_FRAMES_SKIPPED_MAX 8

static uintptr_t word(struct lua_reader *r, uintptr_t address)
{
	return memory_word(&r->memory, address);
}

static uint32_t u32(struct lua_reader *r, uintptr_t address)
{
	return memory_u32(&r->memory, address);
}

static uint8_t type_of(struct lua_reader *r, uintptr_t object)
{
	return memory_u8(&r->memory, object + LUAJIT_OBJECT_TYPE);
}

static uintptr_t object_in(struct lua_reader *r, uintptr_t slot)
{
	return word(r, slot) & (((uintptr_t)1 << LUAJIT_POINTER_BITS) - 1);
}

static uintptr_t without_flags(uintptr_t c_frame)
{
	return c_frame & ~(uintptr_t)3;
}

static uintptr_t stack_mark(const struct lua_reader *r, const uintptr_t *head)
{
	(void)r;
	return without_flags(head[LUAJIT_STATE_C_FRAME / sizeof(*head)]);
}

static uintptr_t main_state(struct lua_reader *r, uintptr_t state)
{
	uintptr_t c_frame = without_flags(word(r, state + LUAJIT_STATE_C_FRAME));

	if (word(r, c_frame + LUAJIT_C_FRAME_STATE) != state)
		return 0;
	return word(r, word(r, state + LUAJIT_STATE_GLOBAL) + LUAJIT_GLOBAL_MAIN_STATE);
}

static bool read_proto(struct lua_reader *r, uintptr_t address, struct lua_proto *proto)
{
	if (type_of(r, address) != LUAJIT_TYPE_PROTO)
		return false;

	uint32_t first_line = u32(r, address + LUAJIT_PROTO_FIRST_LINE);

	*proto = (struct lua_proto){
		.address = address,
		.code = address + LUAJIT_PROTO_SIZE,
		.code_count = u32(r, address + LUAJIT_PROTO_CODE_COUNT),
		.source = word(r, address + LUAJIT_PROTO_SOURCE),
		.children = word(r, address + LUAJIT_PROTO_CONSTANTS) - SLOT,
		.child_stride = -(int32_t)SLOT,
		.child_count = u32(r, address + LUAJIT_PROTO_OBJECT_COUNT),
		.first_line = first_line,
		.last_line = first_line + u32(r, address + LUAJIT_PROTO_LINE_COUNT),
	};
	return !r->memory.failed;
}

static void leave_c_frame(struct lua_reader *r, struct lua_walk *walk)
{
	if (walk->c_frame)
		walk->c_frame = without_flags(word(r, walk->c_frame + LUAJIT_C_FRAME_PREVIOUS));
}

/* The VM protects some of its own work by a call that pushes no frame. */
static void skip_frameless_calls(struct lua_reader *r, struct lua_walk *walk)
{
	for (int i = 0; i < C_FRAMES_SKIPPED_MAX && walk->c_frame &&
	                (int32_t)u32(r, walk->c_frame + LUAJIT_C_FRAME_RESULTS) < 0;
	     i++)
		leave_c_frame(r, walk);
}

/* A call instruction's A operand says where in the caller's frame the callee's begins. */
static uintptr_t base_of_caller(struct lua_reader *r, uintptr_t base, uintptr_t return_pc)
{
	return base - (2 + ((u32(r, return_pc - sizeof(uint32_t)) >> 8) & 0xff)) * SLOT;
}

static void step_outwards(struct lua_reader *r, struct lua_walk *walk)
{
	uintptr_t base = walk->frame;
	uintptr_t link = word(r, base - SLOT);

	/* A vararg function runs on a copy of its frame, above the arguments. */
	if ((link & 7) == LUAJIT_LINK_VARARG) {
		base -= link & ~(uintptr_t)7;
		link = word(r, base - SLOT);
	}

	if ((link & 3) == LUAJIT_LINK_LUA) {
		walk->pc = link;
		base = base_of_caller(r, base, link);
	} else {
		walk->pc = (link & 7) == LUAJIT_LINK_CONTINUATION ? word(r, base - 3 * SLOT) : 0;
		base -= link & ~(uintptr_t)7;
		if ((link & 3) == LUAJIT_LINK_C)
			leave_c_frame(r, walk);
	}
	if (base >= walk->frame || base < walk->bottom)
		r->memory.failed = true;
	walk->frame = base;
}

static uint32_t index_of_pc(const struct lua_proto *proto, uintptr_t pc)
{
	/* It points past the current instruction, or at the first during a call. */
	uintptr_t index = (pc - proto->code) / sizeof(uint32_t) - (pc != proto->code);

	return index < proto->code_count ? (uint32_t)index : LUA_NO_PC;
}

static bool next(struct lua_reader *r, struct lua_walk *walk, struct lua_call *call)
{
	/* An error handler may run above a dummy frame, which holds the state. */
	while (walk->frame > walk->bottom && object_in(r, walk->frame - 2 * SLOT) == walk->state)
		step_outwards(r, walk);
	if (walk->frame <= walk->bottom || r->memory.failed)
		return false;

	skip_frameless_calls(r, walk);
	*call = (struct lua_call){
		.function = object_in(r, walk->frame - 2 * SLOT),
		.pc = LUA_NO_PC,
		.anchor_kind = PROFD_ANCHOR_STACK,
		.anchor = walk->c_frame,
	};
	if (type_of(r, call->function) != LUAJIT_TYPE_FUNCTION)
		r->memory.failed = true;

	if (memory_u8(&r->memory, call->function + LUAJIT_FUNCTION_KIND) == 0) {
		uintptr_t code = word(r, call->function + LUAJIT_FUNCTION_CODE);

		if (!read_proto(r, code - LUAJIT_PROTO_SIZE, &call->proto))
			r->memory.failed = true;
		call->pc = index_of_pc(&call->proto, walk->pc);
		if (walk->pc && call->pc == LUA_NO_PC)
			r->memory.failed = true;
	}
	step_outwards(r, walk);
	return !r->memory.failed;
}

/* Starts the walk at `base` if frames begin there, and `pc`, unless it is 0, is theirs. */
static bool try_base(struct lua_reader *r, struct lua_walk *walk, uintptr_t base, uintptr_t pc)
{
	struct lua_walk trial = *walk;
	struct lua_call call;
	bool fits = base % SLOT == 0 && base > walk->bottom &&
	            base <= word(r, walk->state + LUAJIT_STATE_STACK_END);

	trial.frame = base;
	trial.pc = pc;
	for (int i = 0; fits && i < FRAMES_CHECKED && next(r, &trial, &call); i++)
		/* In a built-in function, the pc is at its header or is its link. */
		if (i == 0 && pc && !call.proto.address)
			fits = word(r, base - SLOT) == pc ||
			       pc - word(r, call.function + LUAJIT_FUNCTION_CODE) <=
			               sizeof(uint32_t);

	fits &= !r->memory.failed;
	r->memory.failed = false;
	if (fits) {
		walk->frame = base;
		walk->pc = pc;
	}
	return fits;
}

/* The interpreter keeps the base in rdx and the pc in rbx. During a call or a return, the base is
 * the callee's while the pc is the caller's. */
static bool begin_in_interpreter(struct lua_reader *r, struct lua_walk *walk, uintptr_t base,
                                 uintptr_t pc)
{
	if (pc % sizeof(uint32_t) != 0 ||
	    !memory_is_readable(&r->memory, pc - sizeof(uint32_t), sizeof(uint32_t)))
		return try_base(r, walk, base, 0);
	return try_base(r, walk, base, pc) || try_base(r, walk, base_of_caller(r, base, pc), pc);
}

/* Before a helper that cannot fail, the interpreter saves the base only in rbp, which the helper
 * may have pushed. */
static bool begin_in_helper(struct lua_reader *r, struct lua_walk *walk, const greg_t *registers)
{
	uintptr_t saved = walk->c_frame - 2 * SLOT;

	for (int i = 0; i < CALLEE_SAVED_REGISTERS && saved >= (uintptr_t)registers[REG_RSP];
	     i++, saved -= SLOT) {
		/* Otherwise rbp holds the state, and the state the base. */
		if (word(r, saved) == walk->state)
			return false;
		if (try_base(r, walk, word(r, saved), 0))
			return true;
	}
	return try_base(r, walk, (uintptr_t)registers[REG_RBP], 0);
}

static bool begin_at_saved_base(struct lua_reader *r, struct lua_walk *walk)
{
	uintptr_t base = word(r, walk->state + LUAJIT_STATE_BASE);

	walk->frame = base;
	return base == walk->bottom ||
	       try_base(r, walk, base, word(r, walk->c_frame + LUAJIT_C_FRAME_PC)) ||
	       try_base(r, walk, base, 0);
}

static enum lua_activity activity_of(int32_t vm_state)
{
	if (vm_state >= 0 || ~vm_state == LUAJIT_VM_EXIT)
		return LUA_IN_COMPILED_CODE;
	if (~vm_state == LUAJIT_VM_INTERPRETER)
		return LUA_INTERPRETING;
	if (~vm_state == LUAJIT_VM_C)
		return LUA_IN_C_FUNCTION;
	return ~vm_state == LUAJIT_VM_GC ? LUA_COLLECTING : LUA_COMPILING;
}

static bool begin_innermost(struct lua_reader *r, struct lua_walk *walk, uintptr_t global,
                            const greg_t *registers)
{
	uintptr_t trace_base = word(r, global + LUAJIT_GLOBAL_TRACE_BASE);
	uintptr_t sp = (uintptr_t)registers[REG_RSP];

	walk->activity = (uint8_t)activity_of((int32_t)u32(r, global + LUAJIT_GLOBAL_VM_STATE));
	/* The interpreter's one unwind rule is wrong inside its subroutines. */
	walk->lacks_unwind_data = trace_base || sp + SLOT == walk->c_frame;
	if (trace_base)
		return try_base(r, walk, trace_base, 0);
	if (walk->activity != LUA_INTERPRETING)
		return begin_at_saved_base(r, walk);

	/* Its own subroutines push just a return address. */
	if (sp + SLOT >= walk->c_frame &&
	    begin_in_interpreter(r, walk, (uintptr_t)registers[REG_RDX],
	                         (uintptr_t)registers[REG_RBX]))
		return true;
	if (begin_in_helper(r, walk, registers))
		return true;
	/* On the way out of a trace, and between coroutines, the state has the base. */
	return (sp < walk->c_frame || (uintptr_t)registers[REG_RBP] == walk->state) &&
	       begin_at_saved_base(r, walk);
}

static int begin(struct lua_reader *r, struct lua_walk *walk, const greg_t *registers)
{
	uintptr_t global = word(r, walk->state + LUAJIT_STATE_GLOBAL);
	uint8_t c_header = memory_u8(&r->memory, global + LUAJIT_GLOBAL_C_HEADER);

	walk->bottom = word(r, walk->state + LUAJIT_STATE_STACK) + 2 * SLOT;
	walk->c_frame = without_flags(word(r, walk->state + LUAJIT_STATE_C_FRAME));
	if (r->memory.failed)
		return LUA_FRAME_IN_FLUX;
	if (c_header != LUAJIT_OP_FUNCC && c_header != LUAJIT_OP_FUNCCW)
		return LUA_UNKNOWN_LAYOUT;

	bool found = registers ? begin_innermost(r, walk, global, registers)
	                       : begin_at_saved_base(r, walk);

	return found ? 0 : LUA_FRAME_IN_FLUX;
}

/* The interpreter's native frame, which traces share, ends with rbp and the return address. */
void luajit_resume_native_stack(struct lua_reader *r, const struct lua_walk *walk,
                                struct profd_sample *sample)
{
	uintptr_t end = walk->c_frame + LUAJIT_C_FRAME_SIZE;

	profd_sample_resume(sample, word(r, end - SLOT), end, word(r, end - 2 * SLOT));
}

static struct lua_text read_string(struct lua_reader *r, uintptr_t string)
{
	if (type_of(r, string) != LUAJIT_TYPE_STRING)
		return LUA_NO_TEXT;

	size_t length = u32(r, string + LUAJIT_STRING_LENGTH);
	size_t kept = MIN(length, LUA_STRING_BYTES_MAX);
	const char *bytes = memory_view(&r->memory, string + LUAJIT_STRING_DATA, kept);

	return bytes ? (struct lua_text){ bytes, kept } : LUA_NO_TEXT;
}

static struct lua_instruction decode(const struct lua_reader *r, uint32_t instruction)
{
	uint32_t opcode = instruction & 0xff, a = (instruction >> 8) & 0xff;
	int32_t c = (int32_t)((instruction >> 16) & 0xff), d = (int32_t)(instruction >> 16);
	(void)r;

	switch (opcode) {
	case LUAJIT_OP_MOV:
		return (struct lua_instruction){ LUA_OP_MOVE, a, d };
	case LUAJIT_OP_UGET:
		return (struct lua_instruction){ LUA_OP_GET_UPVALUE, a, d };
	case LUAJIT_OP_GGET:
	case LUAJIT_OP_TGETS:
		return (struct lua_instruction){ LUA_OP_GET_FIELD, a,
			                         opcode == LUAJIT_OP_GGET ? d : c };
	case LUAJIT_OP_GSET:
	case LUAJIT_OP_TSETS:
		return (struct lua_instruction){ LUA_OP_SET_FIELD, a,
			                         opcode == LUAJIT_OP_GSET ? d : c };
	case LUAJIT_OP_FNEW:
		return (struct lua_instruction){ LUA_OP_CLOSURE, a, d };
	case LUAJIT_OP_CALL:
	case LUAJIT_OP_CALLM:
		return (struct lua_instruction){ LUA_OP_CALL, a, 0 };
	case LUAJIT_OP_JMP:
		return (struct lua_instruction){ LUA_OP_JUMP, 0, d - 0x8000 };
	default:
		if (opcode >= LUAJIT_OP_USETV && opcode <= LUAJIT_OP_UCLO)
			return (struct lua_instruction){ .op = LUA_OP_NO_REGISTER };
		return (struct lua_instruction){ LUA_OP_OTHER, a, 0 };
	}
}

/* Each instruction after the header has its distance from the first line, in as few bytes as the
 * function's length allows. */
static uint32_t line(struct lua_reader *r, const struct lua_proto *proto, uint32_t pc)
{
	uintptr_t lines = word(r, proto->address + LUAJIT_PROTO_LINES);
	uint32_t span = proto->last_line - proto->first_line;

	if (!lines)
		return 0;
	if (pc-- == 0)
		return proto->first_line;
	if (span <= UINT8_MAX)
		return proto->first_line + memory_u8(&r->memory, lines + pc);
	if (span <= UINT16_MAX)
		return proto->first_line + memory_u16(&r->memory, lines + pc * sizeof(uint16_t));
	return proto->first_line + u32(r, lines + pc * sizeof(uint32_t));
}

static struct lua_text constant(struct lua_reader *r, const struct lua_proto *proto, uint32_t index)
{
	return index < proto->child_count ? read_string(r, word(r, proto->children - index * SLOT))
	                                  : LUA_NO_TEXT;
}

/* The names lie at the end of the prototype's own allocation. */
static struct cursor debug_section(struct lua_reader *r, const struct lua_proto *proto,
                                   size_t field)
{
	uintptr_t start = word(r, proto->address + field);
	size_t size = proto->address + u32(r, proto->address + LUAJIT_PROTO_TOTAL_SIZE) - start;
	size_t kept = MIN(size, DEBUG_BYTES_MAX);
	const void *bytes = start ? memory_view(&r->memory, start, kept) : NULL;

	return cursor_over(bytes, bytes ? kept : 0);
}

static struct lua_text take_name(struct cursor *names)
{
	size_t start = names->pos;

	while (cursor_u8(names) != 0)
		continue;
	if (names->failed)
		return LUA_NO_TEXT;
	return (struct lua_text){ (const char *)names->data + start, names->pos - start - 1 };
}

static struct lua_text upvalue(struct lua_reader *r, const struct lua_proto *proto, uint32_t index)
{
	struct cursor names = debug_section(r, proto, LUAJIT_PROTO_UPVALUE_NAMES);

	while (index-- > 0)
		take_name(&names);
	return take_name(&names);
}

/* Each variable has its name, its start relative to the previous one's, and its extent. */
static struct lua_text local(struct lua_reader *r, const struct lua_proto *proto, uint32_t reg,
                             uint32_t pc)
{
	struct cursor locals = debug_section(r, proto, LUAJIT_PROTO_LOCALS);
	uint64_t start = 0;

	for (;;) {
		struct cursor ahead = locals;
		uint8_t first = cursor_u8(&ahead);
		struct lua_text name = LUA_NO_TEXT;

		if (first >= LUAJIT_INTERNAL_LOCALS)
			name = take_name(&locals);
		else
			locals = ahead;
		start += cursor_uleb128(&locals);
		if (first == 0 || start > pc || locals.failed)
			return LUA_NO_TEXT;
		if (pc < start + cursor_uleb128(&locals) && reg-- == 0)
			return name;
	}
}

static struct lua_text global(struct lua_reader *r, uintptr_t state, uintptr_t function)
{
	uintptr_t table = word(r, function + LUAJIT_FUNCTION_ENVIRONMENT);
	uintptr_t node = word(r, table + LUAJIT_TABLE_NODES);
	uint32_t count = u32(r, table + LUAJIT_TABLE_NODE_MASK) + 1;
	const uintptr_t string_tag = ~(uintptr_t)LUAJIT_TYPE_STRING << LUAJIT_POINTER_BITS;
	(void)state;

	for (uint32_t i = 0; i < MIN(count, LUA_GLOBALS_MAX); i++, node += LUAJIT_NODE_SIZE) {
		if (object_in(r, node) != function)
			continue;

		uintptr_t key = object_in(r, node + LUAJIT_NODE_KEY);

		if (word(r, node + LUAJIT_NODE_KEY) == (string_tag | key))
			return read_string(r, key);
	}
	return LUA_NO_TEXT;
}

const struct lua_dialect luajit_dialect = {
	.thread_type = LUAJIT_TYPE_THREAD << 8,
	.thread_type_mask = 0xff00,
	.stack_mark = stack_mark,
	.main_state = main_state,
	.begin = begin,
	.next = next,
	.read_proto = read_proto,
	.read_string = read_string,
	.decode = decode,
	.line = line,
	.constant = constant,
	.upvalue = upvalue,
	.local = local,
	.global = global,
};
