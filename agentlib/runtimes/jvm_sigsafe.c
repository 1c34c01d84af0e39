/* jvm_sigsafe.c - asks HotSpot for the Java frames of the interrupted thread. */
#include <ucontext.h>

#include "agentlib/runtimes/jvm.h"

/* One more than fits, so that the answer is marked as cut. */
#define DEPTH (PROFD_RUNTIME_FRAMES_MAX + 1)
#define WORD sizeof(uintptr_t)

static bool is_generated_code(const struct jvm *jvm, uintptr_t address)
{
	const uintptr_t *low = memory_trusted(jvm->facts[JVM_CODE_LOW]);
	const uintptr_t *high = memory_trusted(jvm->facts[JVM_CODE_HIGH]);

	return address > *low && address < *high;
}

/* Compiled code calls with E8 and a displacement, or through r10. */
static bool is_return_address(const struct jvm *jvm, struct memory *memory, uintptr_t address)
{
	return is_generated_code(jvm, address) && memory_is_readable(memory, address - 5, 5) &&
	       (memory_u8(memory, address - 5) == 0xe8 ||
	        memory_u16(memory, address - 2) == 0xd2ff);
}

static bool is_unwalkable(const struct jvm_call_trace *trace)
{
	return trace->frame_count == JVM_TRACE_UNKNOWN_JAVA ||
	       trace->frame_count == JVM_TRACE_NOT_WALKABLE_JAVA;
}

/* HotSpot cannot start a walk in a stub, in a leaf function of its own, or in a method whose frame
 * is half built. It can from the caller, whose return address is at the top of the stack, under a
 * pushed rbp, or under the one that rbp points to. The sample then counts for that caller. */
static void retry_from_caller(const struct jvm *jvm, struct memory *memory,
                              struct jvm_call_trace *trace, const ucontext_t *interrupted)
{
	const uintptr_t sp = (uintptr_t)interrupted->uc_mcontext.gregs[REG_RSP];
	const uintptr_t fp = (uintptr_t)interrupted->uc_mcontext.gregs[REG_RBP];
	const uintptr_t slots[] = { sp, sp + WORD, fp + WORD };
	const int32_t failure = trace->frame_count;
	ucontext_t caller = { .uc_mcontext = interrupted->uc_mcontext };

	for (size_t i = 0; i < sizeof(slots) / sizeof(slots[0]); i++) {
		uintptr_t slot = slots[i];

		/* rbp is an ordinary register in compiled code. */
		if (slot - sp > 4096 || !memory_is_readable(memory, slot - WORD, 2 * WORD) ||
		    !is_return_address(jvm, memory, memory_word(memory, slot)))
			continue;

		caller.uc_mcontext.gregs[REG_RIP] = (greg_t)memory_word(memory, slot) - 1;
		caller.uc_mcontext.gregs[REG_RSP] = (greg_t)slot + (greg_t)WORD;
		caller.uc_mcontext.gregs[REG_RBP] =
			(greg_t)(i ? memory_word(memory, slot - WORD) : fp);
		jvm->get_call_trace(trace, DEPTH, &caller);
		if (trace->frame_count > 0)
			return;
	}
	trace->frame_count = failure;
}

/* On a call into the VM, generated code notes only its sp, and HotSpot fills in the pc if it ever
 * needs it (JavaFrameAnchor::make_walkable). We do the same for the length of one walk. No other
 * thread looks at the frames of a thread that is running in the VM. */
static void retry_from_anchor(const struct jvm *jvm, struct jvm_call_trace *trace, void *ucontext)
{
	char *thread = (char *)trace->jni - jvm->jni_offset;
	char *anchor = thread + jvm->facts[JVM_THREAD_ANCHOR];
	const int32_t *state = (const int32_t *)(thread + jvm->facts[JVM_THREAD_STATE]);
	const uintptr_t *sp = *(const uintptr_t **)(anchor + jvm->facts[JVM_ANCHOR_SP]);
	volatile uintptr_t *pc = (uintptr_t *)(anchor + jvm->facts[JVM_ANCHOR_PC]);

	if (*state != JVM_THREAD_IN_VM || !sp || *pc || !is_generated_code(jvm, sp[-1]))
		return;

	*pc = sp[-1];
	jvm->get_call_trace(trace, DEPTH, ucontext);
	*pc = 0;
}

static void add_frames(const struct jvm *jvm, struct memory *memory,
                       const struct jvm_call_trace *trace, struct profd_sample *sample)
{
	char name[PROFD_RUNTIME_TEXT_MAX];
	struct profd_frame frame = {
		.size = sizeof(frame),
		.kind = PROFD_FRAME_JAVA,
		.anchor_kind = PROFD_ANCHOR_JIT,
	};

	for (int32_t i = 0; i < trace->frame_count; i++) {
		jvm_describe_call(jvm, memory, &trace->frames[i], name, &frame);
		frame.flags = i == trace->frame_count - 1 ? PROFD_FRAME_ROOT : 0;
		if (memory->failed || profd_sample_add(sample, &frame) != 0)
			return;
		frame.anchor_kind = PROFD_ANCHOR_NONE;
	}
}

int jvm_sample(struct profd_sample *sample, void *ucontext, void *data)
{
	const struct jvm *jvm = data;
	struct jvm_call_frame frames[DEPTH];
	struct jvm_call_trace trace = { .frames = frames };
	struct memory memory = { 0 };

	/* The collector's and the compilers' threads have no JNIEnv, and no Java frames. */
	trace.jni = jvm->live ? pthread_getspecific(jvm->jni_key) : NULL;
	if (!trace.jni)
		return 0;

	jvm->get_call_trace(&trace, DEPTH, ucontext);
	if (is_unwalkable(&trace))
		retry_from_caller(jvm, &memory, &trace, ucontext);
	if (trace.frame_count == JVM_TRACE_UNKNOWN_NOT_JAVA && jvm->jni_offset)
		retry_from_anchor(jvm, &trace, ucontext);
	if (trace.frame_count < 0)
		return trace.frame_count >= -JVM_TRACE_FAILURES ? -trace.frame_count
		                                                : JVM_UNKNOWN_FAILURE;

	add_frames(jvm, &memory, &trace, sample);
	return memory.failed ? JVM_METHOD_IN_FLUX : 0;
}
