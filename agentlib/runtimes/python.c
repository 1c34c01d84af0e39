/* python.c - recognises CPython and registers its adapter. */
#include "agentlib/runtimes/python.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agentlib/runtimes/adapters.h"
#include "agentlib/system.h"

static struct python python;

static const char *const reasons[] = { "frame_in_flux", "finalizing", NULL };

/* The loop, and the functions that only pass a call along. */
static const char dispatch[] =
	"_PyEval_Eval* _PyEval_Vector PyEval_EvalCode* PyEval_EvalFrame* _TAIL_CALL_* "
	"_PyFunction_Vectorcall PyObject_Call* _PyObject_Call* PyObject_Vectorcall* "
	"_PyObject_Vectorcall* _PyObject_FastCall* _PyObject_MakeTpCall PyVectorcall_Call "
	"_PyVectorcall_Call _Py_VectorCall* _Py_BuiltinCall* method_vectorcall* cfunction_* "
	"function_code_fastcall call_function do_call_core gen_send_ex* gen_iternext slot_tp_* "
	"type_call vectorcall_method run_mod run_eval_code_obj PyIter_Send";
_Static_assert(sizeof(dispatch) <= PROFD_RUNTIME_DISPATCH_MAX, "the list would be cut");

static const struct python_layout *find_layout(const char *version)
{
	if (strncmp(version, "3.", 2) != 0)
		return NULL;

	char *rest;
	unsigned long minor = strtoul(version + 2, &rest, 10);

	/* Layouts still move in alpha and beta releases. */
	rest += strspn(rest, ".0123456789");
	if (*rest == 'a' || *rest == 'b')
		return NULL;

	for (size_t i = 0; i < ARRAY_SIZE(python_layouts); i++)
		if (python_layouts[i].minor == minor)
			return &python_layouts[i];
	return NULL;
}

static int find_thread_locals(struct dl_phdr_info *info, size_t size, void *data)
{
	size_t tls_bytes = 0;
	bool is_vm = false;
	(void)size;
	(void)data;

	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_TLS)
			tls_bytes = segment->p_memsz;
		if (segment->p_type == PT_LOAD)
			is_vm |= python.eval_loop - info->dlpi_addr - segment->p_vaddr <
			         segment->p_memsz;
	}
	if (is_vm && info->dlpi_tls_data) {
		python.tls_offset = (uintptr_t)info->dlpi_tls_data - thread_pointer();
		python.tls_bytes = tls_bytes;
	}
	return is_vm;
}

static bool find_entry_points(void)
{
	python.this_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
	python.eval_loop = (uintptr_t)dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
	python.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
	python.is_finalizing = dlsym(RTLD_DEFAULT, python.layout->minor >= 13 ? "Py_IsFinalizing"
	                                                                      : "_Py_IsFinalizing");
	if (python.layout->thread_id)
		dl_iterate_phdr(find_thread_locals, NULL);
	return python.this_thread_state && python.eval_loop && python.code_type &&
	       python.is_finalizing && (python.tls_bytes || !python.layout->thread_id);
}

void python_discover(void)
{
	/* Documented as safe to call before the interpreter is initialised. */
	const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");

	if (!get_version || python.layout)
		return;

	const char *version = get_version();
	/* Such a build lays its objects out differently. */
	const char *variant = strstr(version, "free-threading") ? " (free-threaded)" : "";
	char status[64];

	snprintf(status, sizeof(status), "CPython %.*s%s", (int)strcspn(version, " "), version,
	         variant);
	python.layout = find_layout(version);
	if (!python.layout || *variant || !find_entry_points()) {
		adapter_register_unsupported("python", status);
		return;
	}

	profd_runtime_register(&(struct profd_runtime){
		.size = sizeof(struct profd_runtime),
		.name = "python",
		.status = status,
		.callback = python_sample,
		.data = &python,
		.reasons = reasons,
		.dispatch = dispatch,
	});
}
