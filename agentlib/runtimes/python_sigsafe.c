/* python_sigsafe.c - walks the frames of the interrupted Python thread.
 *
 * Only the thread itself changes its chain of frames, so the chain stands still while we read,
 * with or without the GIL. Its head may be half pushed or half freed, however. */
#include "agentlib/runtimes/python.h"

#include "agentlib/system.h"

/* Frames that may refer to a code object which is being made or freed. */
#define UNSETTLED_FRAMES 2
#define FRAMES_WALKED_MAX (4 * PROFD_RUNTIME_FRAMES_MAX)
/* From 3.14, a frame's reference to its code has a tag in these bits. */
#define REFERENCE_TAG 3

struct walk {
	const struct python *python;
	const struct python_layout *layout;
	struct memory memory;
	uintptr_t frame;
	/* Lies in the native frame of the loop that runs `frame`: the cframe in 3.11 and
	 * 3.12, and later the entry frame. 0 if it is yet to be found. */
	uintptr_t loop_variable;
	bool inside_loop;     /* The previous frame was not the oldest of its call of the loop. */
	uintptr_t named_code; /* What `out` is named after. */
	struct profd_frame out;
	struct python_texts texts;
};

/* From 3.15 the API reads a thread-local variable, which in a shared libpython goes through
 * __tls_get_addr and so may allocate. The VM has few such variables: take the one that fits. */
static uintptr_t find_thread_local_state(struct walk *w)
{
	uintptr_t self = thread_pointer();
	uintptr_t variables = self + w->python->tls_offset;

	for (size_t at = 0; at + sizeof(uintptr_t) <= w->python->tls_bytes;
	     at += sizeof(uintptr_t)) {
		uintptr_t state = memory_word(&w->memory, variables + at);
		uintptr_t id = state + w->layout->thread_id;

		if (memory_is_readable(&w->memory, id, sizeof(self)) &&
		    memory_word(&w->memory, id) == self)
			return state;
	}
	return 0;
}

static uintptr_t previous_frame(struct walk *w, uintptr_t frame)
{
	return memory_word(&w->memory, frame + w->layout->frame_previous);
}

static uint8_t frame_owner(struct walk *w, uintptr_t frame)
{
	return memory_u8(&w->memory, frame + w->layout->frame_owner);
}

static bool is_entry_marker(struct walk *w, uintptr_t frame)
{
	return w->layout->minor >= 12 && frame_owner(w, frame) >= PYTHON_OWNED_BY_C;
}

static void start_walk(struct walk *w, uintptr_t thread_state)
{
	uintptr_t top = memory_word(&w->memory, thread_state + w->layout->thread_frame);
	bool has_cframe = w->layout->cframe_previous != 0;

	w->frame = has_cframe ? memory_word(&w->memory, top + w->layout->cframe_frame) : top;
	w->loop_variable = has_cframe ? top : 0;
}

/* The oldest frame of each call of the loop must lead to the calling loop's newest. A new cframe
 * fails this test: it is linked in while it still holds whatever was on the stack. */
static bool leave_cframe(struct walk *w, uintptr_t previous)
{
	uintptr_t outer = memory_word(&w->memory, w->loop_variable + w->layout->cframe_previous);

	if (outer && memory_word(&w->memory, outer + w->layout->cframe_frame) == previous) {
		w->loop_variable = outer;
		return true;
	}
	/* In 3.11, throw() and close() link in a generator's frame without entering the loop. */
	if (frame_owner(w, w->frame) != PYTHON_OWNED_BY_GENERATOR)
		w->memory.failed = true;
	return false;
}

/* A new cframe's stale contents can also lead through dead generators to a word that happens to be
 * 0. A real chain ends at the thread's root or, in a greenlet, just above it. */
static bool has_reached_root(struct walk *w, uintptr_t thread_state)
{
	uintptr_t root = thread_state + w->layout->thread_root_cframe;

	return !w->layout->cframe_previous || w->loop_variable == root ||
	       memory_word(&w->memory, w->loop_variable + w->layout->cframe_previous) == root;
}

static bool is_oldest_in_loop(struct walk *w)
{
	if (w->layout->minor == 11)
		return memory_u8(&w->memory, w->frame + w->layout->frame_is_entry);
	return w->layout->minor <= 10 || is_entry_marker(w, w->frame);
}

static void step_outwards(struct walk *w)
{
	uintptr_t previous = previous_frame(w, w->frame);

	w->inside_loop = !is_oldest_in_loop(w);
	if (!w->inside_loop && w->layout->cframe_previous)
		w->inside_loop = !leave_cframe(w, previous);
	else if (!w->inside_loop)
		w->loop_variable = 0;
	w->frame = previous;
}

static void set_anchor(struct walk *w)
{
	/* Up to 3.10, each Python call is a call of the loop. */
	if (w->layout->minor <= 10) {
		w->out.anchor_kind = PROFD_ANCHOR_FUNCTION;
		w->out.anchor = w->python->eval_loop;
		return;
	}

	if (!w->loop_variable) {
		uintptr_t frame = w->frame;

		for (int i = 0; i < FRAMES_WALKED_MAX && frame && !is_entry_marker(w, frame); i++)
			frame = previous_frame(w, frame);
		w->loop_variable = frame;
	}
	w->out.anchor_kind = PROFD_ANCHOR_STACK;
	w->out.anchor = w->loop_variable;
}

/* A freed object keeps its type, but its count is 0 or has become a pointer of the allocator's.
 * From 3.14, the top 16 bits are flags. */
static bool is_live_code(struct walk *w, uintptr_t code)
{
	if (!memory_is_readable(&w->memory, code, w->layout->code_line_table + sizeof(uintptr_t)))
		return false;

	const uintptr_t *header = memory_trusted(code);

	return header[PYTHON_OBJECT_TYPE / sizeof(*header)] == w->python->code_type &&
	       (uint32_t)header[0] != 0 && (uint16_t)(header[0] >> 32) == 0;
}

/* From 3.13, a call of a class runs __init__ below a frame that has no source of its own. */
static bool is_trampoline(const struct walk *w, uintptr_t code)
{
	const uintptr_t *name = memory_trusted(code + w->layout->code_name);
	const uintptr_t *filename = memory_trusted(code + w->layout->code_filename);

	return w->layout->minor >= 13 && *name == *filename;
}

static int64_t instruction_offset(struct walk *w, uintptr_t code)
{
	uintptr_t field = w->frame + w->layout->frame_instruction;

	if (w->layout->minor >= 11)
		return (int64_t)(memory_word(&w->memory, field) - code -
		                 w->layout->code_instructions);
	return (int64_t)(int32_t)memory_u32(&w->memory, field) * (w->layout->minor == 10 ? 2 : 1);
}

/* Fills in w->out. Returns false for a frame that is not to be shown. */
static bool describe_frame(struct walk *w, bool settled)
{
	if (is_entry_marker(w, w->frame))
		return false;

	uintptr_t code = memory_word(&w->memory, w->frame + w->layout->frame_code);
	struct memory *members = settled ? NULL : &w->memory;

	code &= ~(uintptr_t)REFERENCE_TAG;
	if (!is_live_code(w, code)) {
		w->memory.failed = true;
		return false;
	}
	if (is_trampoline(w, code))
		return false;

	if (code != w->named_code)
		python_code_name(w->layout, members, code, &w->texts, &w->out);
	w->named_code = code;
	w->out.line = python_code_line(w->layout, members, code, instruction_offset(w, code));
	set_anchor(w);
	return !w->memory.failed;
}

int python_sample(struct profd_sample *sample, void *ucontext, void *data)
{
	const struct python *python = data;
	struct walk w = {
		.python = python,
		.layout = python->layout,
		.out = { .size = sizeof(w.out), .kind = PROFD_FRAME_PYTHON },
	};
	(void)ucontext;

	/* The main thread then frees the states of threads that may still be running C code. */
	if (python->is_finalizing())
		return PYTHON_FINALIZING;

	uintptr_t thread_state = w.layout->thread_id ? find_thread_local_state(&w)
	                                             : (uintptr_t)python->this_thread_state();
	if (!thread_state)
		return 0;

	start_walk(&w, thread_state);
	for (int i = 0; i < FRAMES_WALKED_MAX && w.frame; i++) {
		if (describe_frame(&w, i >= UNSETTLED_FRAMES) &&
		    profd_sample_add(sample, &w.out) != 0)
			return 0;
		step_outwards(&w);
	}
	if (w.memory.failed || w.frame || w.inside_loop || !has_reached_root(&w, thread_state))
		return PYTHON_FRAME_IN_FLUX;
	return 0;
}
