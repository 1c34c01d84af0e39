/* jvm.h - what the parts of the HotSpot adapter share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "agentlib/profd_runtime.h"
#include "agentlib/runtimes/jvm_abi.h"
#include "agentlib/runtimes/memory.h"

/* Reason N, up to JVM_TRACE_FAILURES, is AsyncGetCallTrace's failure -N. */
enum {
	JVM_UNKNOWN_FAILURE = JVM_TRACE_FAILURES + 1,
	JVM_METHOD_IN_FLUX,
};

/* Offsets and sizes that HotSpot publishes for debuggers; for a static member, its address. */
enum jvm_fact {
	JVM_METHOD_BODY,
	JVM_BODY_CONSTANTS,
	JVM_BODY_NAME_INDEX,
	JVM_BODY_CODE_SIZE,
	JVM_BODY_FLAGS,
	JVM_CONSTANTS_CLASS,
	JVM_CONSTANTS_SOURCE_INDEX,
	JVM_CLASS_NAME,
	JVM_SYMBOL_LENGTH,
	JVM_SYMBOL_BYTES,
	JVM_CODE_LOW,
	JVM_CODE_HIGH,
	JVM_THREAD_STATE,
	JVM_THREAD_ANCHOR,
	JVM_ANCHOR_SP,
	JVM_ANCHOR_PC,
	JVM_ANCHOR_FP,
	JVM_INTERPRETER,
	JVM_STUBS_START,
	JVM_STUBS_BYTES,
	JVM_THREAD_SIZE,
	JVM_BODY_SIZE,
	JVM_CONSTANTS_SIZE,
	JVM_FACTS,
};

struct jvm {
	void (*get_call_trace)(struct jvm_call_trace *trace, int32_t depth, void *ucontext);
	uintptr_t facts[JVM_FACTS];
	int release;
	uintptr_t jni_offset;  /* Of the JNIEnv within a JavaThread; 0 if unknown. */
	pthread_key_t jni_key; /* Asking the JVM for a thread's JNIEnv may allocate. */
	atomic_bool live;
};

/* Fills in jvm->facts from the library's tables. Returns false if any is missing. */
bool jvm_read_facts(struct jvm *jvm, void *library);

int jvm_sample(struct profd_sample *sample, void *ucontext, void *data);

/* Sets the frame's texts and line. The name is built in `buffer`. */
void jvm_describe_call(const struct jvm *jvm, struct memory *memory,
                       const struct jvm_call_frame *call,
                       char buffer[static PROFD_RUNTIME_TEXT_MAX], struct profd_frame *frame);
