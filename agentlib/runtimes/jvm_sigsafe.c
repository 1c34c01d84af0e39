/* jvm_sigsafe.c - asks HotSpot for the Java frames of the interrupted thread. */
#include <string.h>
#include <ucontext.h>

#include "agentlib/runtimes/jvm.h"
#include "base/macros.h"

/* One more than fits, so that the answer is marked as cut. */
#define DEPTH (PROFD_RUNTIME_FRAMES_MAX + 1)
#define WORD sizeof(uintptr_t)
#define FRAME_BYTES_MAX 4096
#define HAS_PART(frame, literal) has_part(frame, literal, sizeof(literal) - 1)

struct attempt {
	const struct jvm *jvm;
	struct memory memory;
	struct jvm_call_trace trace;
	ucontext_t *interrupted;
};

/* Where a walk starts. */
struct position {
	uintptr_t pc, sp, fp;
};

static bool is_generated_code(struct attempt *a, uintptr_t address)
{
	return address > memory_word(&a->memory, a->jvm->facts[JVM_CODE_LOW]) &&
	       address < memory_word(&a->memory, a->jvm->facts[JVM_CODE_HIGH]);
}

static bool is_interpreter(struct attempt *a, uintptr_t address)
{
	const uintptr_t *facts = a->jvm->facts;
	uintptr_t stubs = memory_word(&a->memory, facts[JVM_INTERPRETER]);

	return address - memory_word(&a->memory, stubs + facts[JVM_STUBS_START]) <
	       memory_u32(&a->memory, stubs + facts[JVM_STUBS_BYTES]);
}

/* The interpreter pushes its own; compiled code calls with E8 and a displacement, or through r10.
 */
static bool is_return_address(struct attempt *a, uintptr_t address)
{
	if (!is_generated_code(a, address) || !memory_is_readable(&a->memory, address - 5, 5))
		return false;
	return is_interpreter(a, address) || memory_u8(&a->memory, address - 5) == 0xe8 ||
	       memory_u16(&a->memory, address - 2) == 0xd2ff;
}

/* The caller of the code at `from`, if `slot` holds its return address. */
static bool find_caller(struct attempt *a, struct position from, uintptr_t slot,
                        struct position *ret)
{
	/* rbp is an ordinary register in compiled code, so the slot may be anywhere. */
	if (slot - from.sp > FRAME_BYTES_MAX ||
	    !memory_is_readable(&a->memory, slot - 2 * WORD, 3 * WORD))
		return false;

	*ret = (struct position){
		.pc = memory_word(&a->memory, slot),
		.sp = slot + WORD,
		.fp = slot == from.sp ? from.fp : memory_word(&a->memory, slot - WORD),
	};
	/* The interpreter extends its caller's frame, and then pushes the old sp. */
	if (slot == from.fp + WORD && from.sp < from.fp && is_interpreter(a, from.pc))
		ret->sp = memory_word(&a->memory, from.fp - WORD);
	return ret->sp - slot < FRAME_BYTES_MAX && is_return_address(a, ret->pc);
}

static bool walk_from_registers(struct attempt *a, struct position start)
{
	ucontext_t context = { 0 };

	/* Within the call, as if it had been interrupted there. */
	context.uc_mcontext.gregs[REG_RIP] = (greg_t)start.pc - 1;
	context.uc_mcontext.gregs[REG_RSP] = (greg_t)start.sp;
	context.uc_mcontext.gregs[REG_RBP] = (greg_t)start.fp;
	a->jvm->get_call_trace(&a->trace, DEPTH, &context);
	return a->trace.frame_count > 0;
}

static char *thread_member(const struct attempt *a, enum jvm_fact member)
{
	return (char *)a->trace.jni - a->jvm->jni_offset + a->jvm->facts[member];
}

/* The anchor is where generated code notes its last frame when it calls into the VM. */
static uintptr_t *anchor_member(const struct attempt *a, enum jvm_fact member)
{
	return (uintptr_t *)(thread_member(a, JVM_THREAD_ANCHOR) + a->jvm->facts[member]);
}

static struct position read_anchor(const struct attempt *a)
{
	return (struct position){
		.pc = *anchor_member(a, JVM_ANCHOR_PC),
		.sp = *anchor_member(a, JVM_ANCHOR_SP),
		.fp = *anchor_member(a, JVM_ANCHOR_FP),
	};
}

static void write_anchor(const struct attempt *a, struct position position)
{
	*anchor_member(a, JVM_ANCHOR_PC) = position.pc;
	*anchor_member(a, JVM_ANCHOR_SP) = position.sp;
	*anchor_member(a, JVM_ANCHOR_FP) = position.fp;
}

/* With an anchor set, HotSpot starts there and ignores the registers. So we change it for the
 * length of one walk, which is safe while the thread is not at a safepoint: no other thread looks
 * at its frames then. */
static bool walk_from_anchor(struct attempt *a, struct position start)
{
	int32_t state = *(const int32_t *)thread_member(a, JVM_THREAD_STATE);
	struct position original = read_anchor(a);

	if (state < JVM_THREAD_IN_VM || state > JVM_THREAD_IN_JAVA)
		return false;

	write_anchor(a, start);
	a->jvm->get_call_trace(&a->trace, DEPTH, a->interrupted);
	write_anchor(a, original);
	return a->trace.frame_count > 0;
}

/* HotSpot cannot start a walk in a stub, in a leaf function of its own, or in a method whose frame
 * is half built. It can from the caller, whose return address is at the top of the stack, under a
 * pushed rbp, or under the one that rbp points to. The sample then counts for that caller. */
static bool walk_from_caller(struct attempt *a, struct position from, bool is_anchor)
{
	const uintptr_t slots[] = { from.sp, from.sp + WORD, from.fp + WORD };
	/* Elsewhere, the top of the stack holds operands or spilled registers. */
	bool has_frame_pointer = is_anchor ? from.fp != 0 : is_interpreter(a, from.pc);

	for (size_t i = has_frame_pointer ? 2 : is_anchor; i < ARRAY_SIZE(slots); i++) {
		struct position caller;

		if (find_caller(a, from, slots[i], &caller) &&
		    (is_anchor ? walk_from_anchor(a, caller) : walk_from_registers(a, caller)))
			return true;
	}
	return false;
}

static bool retry(struct attempt *a)
{
	const greg_t *registers = a->interrupted->uc_mcontext.gregs;
	struct position anchor = a->jvm->jni_offset ? read_anchor(a) : (struct position){ 0 };

	if (!anchor.sp) {
		struct position here = { (uintptr_t)registers[REG_RIP],
			                 (uintptr_t)registers[REG_RSP],
			                 (uintptr_t)registers[REG_RBP] };
		struct position stub;

		/* A leaf function of the VM's may have been called through a stub. */
		return walk_from_caller(a, here, false) ||
		       (!is_generated_code(a, here.pc) &&
		        find_caller(a, here, here.fp + WORD, &stub) &&
		        walk_from_caller(a, stub, false));
	}

	/* HotSpot fills in the pc only when it needs it: see JavaFrameAnchor::make_walkable. */
	if (!anchor.pc) {
		anchor.pc = memory_word(&a->memory, anchor.sp - WORD);
		if (!is_generated_code(a, anchor.pc))
			return false;
		if (walk_from_anchor(a, anchor))
			return true;
	}
	return walk_from_caller(a, anchor, true);
}

static bool has_part(const struct profd_frame *frame, const char *part, size_t length)
{
	for (size_t i = 0; i + length <= frame->name_length; i++)
		if (memcmp(frame->name + i, part, length) == 0)
			return true;
	return false;
}

/* HotSpot's walk may give up, and not say so, where the VM has called back into Java: to make an
 * exception, or to load, initialise or link something. No thread begins with such a method. */
static bool may_be_root(const struct profd_frame *frame)
{
	return !HAS_PART(frame, ".<") && !HAS_PART(frame, "ClassLoader.") &&
	       !HAS_PART(frame, ".MethodHandleNatives.");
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
		frame.flags =
			i == trace->frame_count - 1 && may_be_root(&frame) ? PROFD_FRAME_ROOT : 0;
		if (memory->failed || profd_sample_add(sample, &frame) != 0)
			return;
		frame.anchor_kind = PROFD_ANCHOR_NONE;
	}
}

int jvm_sample(struct profd_sample *sample, void *ucontext, void *data)
{
	const struct jvm *jvm = data;
	struct jvm_call_frame frames[DEPTH];
	struct attempt a = { .jvm = jvm, .trace.frames = frames, .interrupted = ucontext };

	/* The collector's and the compilers' threads have no JNIEnv, and no Java frames. */
	a.trace.jni = jvm->live ? pthread_getspecific(jvm->jni_key) : NULL;
	if (!a.trace.jni)
		return 0;

	jvm->get_call_trace(&a.trace, DEPTH, ucontext);

	int32_t result = a.trace.frame_count;
	bool lacks_start =
		result <= JVM_TRACE_UNKNOWN_NOT_JAVA && result >= JVM_TRACE_NOT_WALKABLE_JAVA;

	if (result < 0 && !(lacks_start && retry(&a)))
		return result >= -JVM_TRACE_FAILURES ? -result : JVM_UNKNOWN_FAILURE;

	add_frames(jvm, &a.memory, &a.trace, sample);
	return a.memory.failed ? JVM_METHOD_IN_FLUX : 0;
}
