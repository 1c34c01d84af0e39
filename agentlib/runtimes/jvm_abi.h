/* jvm_abi.h - the few parts of JNI, JVMTI and AsyncGetCallTrace that the adapter uses.
 *
 * Declared here so that building needs no JDK. tests/workloads/runtimes/jvm_offsets.c checks
 * them against a JDK's headers. */
#pragma once

#include <stdint.h>

/* A JavaVM or a jvmtiEnv. */
struct jvm_interface {
	void *const *functions;
};

/* Indexes into their tables of functions. */
enum {
	JVM_GET_ENV = 6,

	JVM_SET_EVENT_NOTIFICATION_MODE = 1,
	JVM_DEALLOCATE = 46,
	JVM_GET_CLASS_METHODS = 51,
	JVM_GET_LOADED_CLASSES = 77,
	JVM_GET_VERSION_NUMBER = 87,
	JVM_SET_EVENT_CALLBACKS = 121,
	JVM_ADD_CAPABILITIES = 141,
};

enum {
	JVM_EVENT_VM_INIT = 50, /* The first in the table of callbacks. */
	JVM_EVENT_VM_DEATH = 51,
	JVM_EVENT_THREAD_START = 52,
	JVM_EVENT_THREAD_END = 53,
	JVM_EVENT_CLASS_LOAD = 55,
	JVM_EVENT_CLASS_PREPARE = 56,
	JVM_EVENT_COMPILED_METHOD_LOAD = 68,
};

#define JVM_TOOL_INTERFACE_1_0 0x30010000
#define JVM_CAN_SEE_COMPILED_METHODS (UINT64_C(1) << 27)
#define JVM_CAN_START_EARLY (UINT64_C(1) << 41)

struct jvm_option {
	char *text;
	void *extra;
};

struct jvm_init_arguments {
	int32_t version;
	int32_t option_count;
	struct jvm_option *options;
	uint8_t ignore_unrecognized;
};

/* These two are in no header: see HotSpot's share/prims/forte.cpp. */
struct jvm_call_frame {
	int32_t bytecode_index; /* Negative in a native method. */
	uintptr_t method_id;
};

struct jvm_call_trace {
	void *jni;
	int32_t frame_count; /* Negative for a failure. */
	struct jvm_call_frame *frames;
};

enum {
	/* The failures from one to the other mean that it found no frame to start at. */
	JVM_TRACE_UNKNOWN_NOT_JAVA = -3,
	JVM_TRACE_NOT_WALKABLE_JAVA = -6,
	JVM_TRACE_FAILURES = 10,
};

/* In the values of JavaThreadState from one to the other, the thread is not at a safepoint. */
#define JVM_THREAD_IN_VM 6
#define JVM_THREAD_IN_JAVA 8
