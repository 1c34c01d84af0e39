/* luajit_offsets.c - checks the adapter's layout against the sources of LuaJIT. */
#include <lj_frame.h>
#include <lj_obj.h>

#include <lj_debug.h>

#include "agentlib/runtimes/luajit_layout.h"
#include "offsets.h"

#define OPCODE(name) SAME(LUAJIT_OP_##name, BC_##name)

static void check_structures(void)
{
	AT(LUAJIT_OBJECT_TYPE, lua_State, gct);
	AT(LUAJIT_STATE_GLOBAL, lua_State, glref);
	AT(LUAJIT_STATE_BASE, lua_State, base);
	AT(LUAJIT_STATE_STACK_END, lua_State, maxstack);
	AT(LUAJIT_STATE_STACK, lua_State, stack);
	AT(LUAJIT_STATE_C_FRAME, lua_State, cframe);
	AT(LUAJIT_GLOBAL_VM_STATE, global_State, vmstate);
	AT(LUAJIT_GLOBAL_MAIN_STATE, global_State, mainthref);
	AT(LUAJIT_GLOBAL_C_HEADER, global_State, bc_cfunc_int);
	AT(LUAJIT_GLOBAL_TRACE_BASE, global_State, jit_base);
	AT(LUAJIT_FUNCTION_KIND, GCfuncC, ffid);
	AT(LUAJIT_FUNCTION_ENVIRONMENT, GCfuncC, env);
	AT(LUAJIT_FUNCTION_CODE, GCfuncC, pc);
	AT(LUAJIT_PROTO_CODE_COUNT, GCproto, sizebc);
	AT(LUAJIT_PROTO_CONSTANTS, GCproto, k);
	AT(LUAJIT_PROTO_OBJECT_COUNT, GCproto, sizekgc);
	AT(LUAJIT_PROTO_TOTAL_SIZE, GCproto, sizept);
	AT(LUAJIT_PROTO_SOURCE, GCproto, chunkname);
	AT(LUAJIT_PROTO_FIRST_LINE, GCproto, firstline);
	AT(LUAJIT_PROTO_LINE_COUNT, GCproto, numline);
	AT(LUAJIT_PROTO_LINES, GCproto, lineinfo);
	AT(LUAJIT_PROTO_UPVALUE_NAMES, GCproto, uvinfo);
	AT(LUAJIT_PROTO_LOCALS, GCproto, varinfo);
	SAME(LUAJIT_PROTO_SIZE, sizeof(GCproto));
	AT(LUAJIT_STRING_LENGTH, GCstr, len);
	SAME(LUAJIT_STRING_DATA, sizeof(GCstr));
	AT(LUAJIT_TABLE_NODES, GCtab, node);
	AT(LUAJIT_TABLE_NODE_MASK, GCtab, hmask);
	AT(LUAJIT_NODE_KEY, Node, key);
	SAME(LUAJIT_NODE_SIZE, sizeof(Node));
}

static void check_constants(void)
{
	SAME(LUAJIT_TYPE_STRING, ~LJ_TSTR);
	SAME(LUAJIT_TYPE_THREAD, ~LJ_TTHREAD);
	SAME(LUAJIT_TYPE_PROTO, ~LJ_TPROTO);
	SAME(LUAJIT_TYPE_FUNCTION, ~LJ_TFUNC);
	SAME((1ULL << LUAJIT_POINTER_BITS) - 1, LJ_GCVMASK);
	SAME(LUAJIT_C_FRAME_RESULTS, CFRAME_OFS_NRES);
	SAME(LUAJIT_C_FRAME_STATE, CFRAME_OFS_L);
	SAME(LUAJIT_C_FRAME_PC, CFRAME_OFS_PC);
	SAME(LUAJIT_C_FRAME_PREVIOUS, CFRAME_OFS_PREV);
	SAME(LUAJIT_C_FRAME_SIZE, CFRAME_SIZE);
	SAME(LUAJIT_INTERNAL_LOCALS, VARNAME__MAX);
	SAME(LUAJIT_LINK_LUA, FRAME_LUA);
	SAME(LUAJIT_LINK_C, FRAME_C);
	SAME(LUAJIT_LINK_CONTINUATION, FRAME_CONT);
	SAME(LUAJIT_LINK_VARARG, FRAME_VARG);
	SAME(LUAJIT_VM_INTERPRETER, LJ_VMST_INTERP);
	SAME(LUAJIT_VM_C, LJ_VMST_C);
	SAME(LUAJIT_VM_GC, LJ_VMST_GC);
	SAME(LUAJIT_VM_EXIT, LJ_VMST_EXIT);
	OPCODE(MOV);
	OPCODE(UGET);
	OPCODE(USETV);
	OPCODE(UCLO);
	OPCODE(FNEW);
	OPCODE(GGET);
	OPCODE(GSET);
	OPCODE(TGETS);
	OPCODE(TSETS);
	OPCODE(CALLM);
	OPCODE(CALL);
	OPCODE(JMP);
	OPCODE(FUNCC);
	OPCODE(FUNCCW);
}

int main(void)
{
	check_structures();
	check_constants();
	return mismatches > 0;
}
