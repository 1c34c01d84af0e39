/* python_offsets.c - checks the adapter's layout against the headers of one CPython.
 *
 * With an argument it takes a neighbouring version's layout instead, and must fail. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_structs.h>

#include <internal/pycore_interpframe_structs.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#include "agentlib/runtimes/python_layouts.h"
#include "offsets.h"

static void check_frames(const struct python_layout *l)
{
#if MINOR <= 10
	AT(l->thread_frame, PyThreadState, frame);
	AT(l->frame_previous, PyFrameObject, f_back);
	AT(l->frame_code, PyFrameObject, f_code);
	AT(l->frame_instruction, PyFrameObject, f_lasti);
#else
	AT(l->frame_previous, _PyInterpreterFrame, previous);
	AT(l->frame_owner, _PyInterpreterFrame, owner);
	AT(l->code_instructions, PyCodeObject, co_code_adaptive);
	SAME(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
	SAME(PYTHON_OWNED_BY_C, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#if MINOR == 11 || MINOR == 12
	AT(l->thread_frame, PyThreadState, cframe);
	AT(l->thread_root_cframe, PyThreadState, root_cframe);
	AT(l->cframe_frame, _PyCFrame, current_frame);
	AT(l->cframe_previous, _PyCFrame, previous);
	AT(l->frame_code, _PyInterpreterFrame, f_code);
	AT(l->frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if MINOR == 11
	AT(l->frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if MINOR >= 13
	AT(l->thread_frame, PyThreadState, current_frame);
	AT(l->frame_code, _PyInterpreterFrame, f_executable);
	AT(l->frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR >= 15
	AT(l->thread_id, PyThreadState, thread_id);
#endif
}

static void check_objects(const struct python_layout *l)
{
	PyASCIIObject str = { .state = { .kind = 1, .compact = 1, .ascii = 1 } };

	AT(l->code_name, PyCodeObject, co_name);
	AT(l->code_filename, PyCodeObject, co_filename);
	AT(l->code_first_line, PyCodeObject, co_firstlineno);
#if MINOR == 9
	AT(l->code_line_table, PyCodeObject, co_lnotab);
#else
	AT(l->code_line_table, PyCodeObject, co_linetable);
#endif
	SAME(l->ascii_data, sizeof(PyASCIIObject));
	SAME(l->compact_data, sizeof(PyCompactUnicodeObject));
	AT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
	AT(PYTHON_OBJECT_SIZE, PyVarObject, ob_size);
	AT(PYTHON_OBJECT_SIZE, PyASCIIObject, length);
	AT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
	SAME(1 << PYTHON_STR_KIND_SHIFT | PYTHON_STR_COMPACT | PYTHON_STR_ASCII,
	     ((unsigned char *)&str)[PYTHON_STR_STATE]);
}

int main(int argc, char **argv)
{
	int row = MINOR - python_layouts[0].minor;
	const struct python_layout *layout = &python_layouts[argc > 1 ? (row + 3) % 7 : row];

	check_frames(layout);
	check_objects(layout);
	return mismatches > 0;
}
