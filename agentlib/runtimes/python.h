/* python.h - what the parts of the CPython adapter share. */
#pragma once

#include "agentlib/profd_runtime.h"
#include "agentlib/runtimes/memory.h"
#include "agentlib/runtimes/python_layouts.h"

enum python_reason {
	PYTHON_FRAME_IN_FLUX = 1,
	PYTHON_FINALIZING,
};

struct python {
	const struct python_layout *layout;
	void *(*this_thread_state)(void);
	int (*is_finalizing)(void);
	uintptr_t eval_loop;
	uintptr_t code_type;
	uintptr_t tls_offset; /* Of the VM's thread-local variables, from the thread pointer. */
	size_t tls_bytes;
};

/* Holds the texts that had to be converted to UTF-8. */
struct python_texts {
	char name[PROFD_RUNTIME_TEXT_MAX];
	char source[PROFD_RUNTIME_TEXT_MAX];
};

int python_sample(struct profd_sample *sample, void *ucontext, void *data);

/* In both, `memory` is NULL if `code` is known to be alive, and so to keep its members alive. */
void python_code_name(const struct python_layout *layout, struct memory *memory, uintptr_t code,
                      struct python_texts *texts, struct profd_frame *frame);
/* `offset` is the instruction's, in bytes; negative before the first. Returns 0 for no line. */
uint32_t python_code_line(const struct python_layout *layout, struct memory *memory, uintptr_t code,
                          int64_t offset);
