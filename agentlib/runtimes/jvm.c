/* jvm.c - the JVMTI agent, which keeps HotSpot ready for AsyncGetCallTrace. */
#include "agentlib/runtimes/jvm.h"

#include <dlfcn.h>
#include <limits.h>

#include "agentlib/runtimes/adapters.h"
#include "agentlib/session.h"
#include "agentlib/start.h"
#include "agentlib/system.h"

/* In 26, a method's id stops being a pointer to a pointer to it. */
#define OLDEST_RELEASE 17
#define NEWEST_RELEASE 25

/* Calls entry `index` of an interface's table. Every one takes the interface, and returns 0 or an
 * error; on x86-64, a variadic call suits them all. */
#define CALL(interface, index, ...)                                                                \
	((int (*)(struct jvm_interface *, ...))(interface)->functions[index])(interface,           \
	                                                                      __VA_ARGS__)

typedef void (*event_callback)(struct jvm_interface *tool, void *jni, void *thread, void *subject);

EXPORT int Agent_OnLoad(struct jvm_interface *vm, char *options, void *reserved);

static struct jvm jvm;

static const char *const reasons[] = {
	"no_class_load",
	"gc_active",
	"unknown_not_java",
	"not_walkable_not_java",
	"unknown_java",
	"not_walkable_java",
	"unknown_state",
	"thread_exit",
	"deoptimizing",
	"safepoint",
	"unknown_failure",
	"method_in_flux",
	NULL,
};

/* The JVM makes a method's id on demand, which it cannot do in a signal handler. */
static void make_method_ids(struct jvm_interface *tool, void *class)
{
	int32_t count;
	void *ids;

	if (CALL(tool, JVM_GET_CLASS_METHODS, class, &count, &ids) == 0)
		CALL(tool, JVM_DEALLOCATE, ids);
}

static void on_class_prepare(struct jvm_interface *tool, void *jni, void *thread, void *class)
{
	(void)jni, (void)thread;
	make_method_ids(tool, class);
}

static void on_thread_start(struct jvm_interface *tool, void *jni, void *thread, void *subject)
{
	(void)tool, (void)thread, (void)subject;
	pthread_setspecific(jvm.jni_key, jni);
	profd_thread_prepare();
}

static void on_thread_end(struct jvm_interface *tool, void *jni, void *thread, void *subject)
{
	(void)tool, (void)jni, (void)thread, (void)subject;
	pthread_setspecific(jvm.jni_key, NULL);
}

/* HotSpot keeps each thread's JavaThread, which contains its JNIEnv, under a key of its own. */
static uintptr_t find_jni_offset(void *jni)
{
	for (pthread_key_t key = 0; key < _POSIX_THREAD_KEYS_MAX; key++) {
		uintptr_t offset = (uintptr_t)jni - (uintptr_t)pthread_getspecific(key);

		if (offset > 0 && offset < jvm.facts[JVM_THREAD_SIZE])
			return offset;
	}
	return 0;
}

static void on_vm_init(struct jvm_interface *tool, void *jni, void *thread, void *subject)
{
	int32_t count;
	void **classes;

	if (CALL(tool, JVM_GET_LOADED_CLASSES, &count, &classes) == 0) {
		for (int32_t i = 0; i < count; i++)
			make_method_ids(tool, classes[i]);
		CALL(tool, JVM_DEALLOCATE, classes);
	}
	on_thread_start(tool, jni, thread, subject);
	jvm.jni_offset = find_jni_offset(jni);
	jvm.live = true;
}

static void on_vm_death(struct jvm_interface *tool, void *jni, void *thread, void *subject)
{
	(void)tool, (void)jni, (void)thread, (void)subject;
	jvm.live = false;
}

static void ignore_event(struct jvm_interface *tool, void *jni, void *thread, void *subject)
{
	(void)tool, (void)jni, (void)thread, (void)subject;
}

#define EVENT(name) [JVM_EVENT_##name - JVM_EVENT_VM_INIT]
static const event_callback callbacks[] = {
	EVENT(VM_INIT) = on_vm_init,
	EVENT(VM_DEATH) = on_vm_death,
	EVENT(THREAD_START) = on_thread_start,
	EVENT(THREAD_END) = on_thread_end,
	/* AsyncGetCallTrace refuses to work unless someone listens to this. */
	EVENT(CLASS_LOAD) = ignore_event,
	EVENT(CLASS_PREPARE) = on_class_prepare,
	/* With a listener, the compilers record positions between safepoints too. */
	EVENT(COMPILED_METHOD_LOAD) = ignore_event,
};

static bool listen_to_events(struct jvm_interface *tool)
{
	/* An early start announces the JVM's own first threads too. */
	const uint64_t capabilities[2] = { JVM_CAN_SEE_COMPILED_METHODS | JVM_CAN_START_EARLY };

	if (CALL(tool, JVM_ADD_CAPABILITIES, capabilities) != 0 ||
	    CALL(tool, JVM_SET_EVENT_CALLBACKS, callbacks, (int32_t)sizeof(callbacks)) != 0)
		return false;

	for (int i = 0; i < (int)ARRAY_SIZE(callbacks); i++)
		if (callbacks[i] && CALL(tool, JVM_SET_EVENT_NOTIFICATION_MODE, 1,
		                         JVM_EVENT_VM_INIT + i, NULL) != 0)
			return false;
	return true;
}

static bool find_entry_points(const struct jvm_interface *vm)
{
	Dl_info owner;
	void *library = dladdr(vm->functions[JVM_GET_ENV], &owner)
	                        ? dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
	                        : NULL;

	if (!library)
		return false;
	jvm.get_call_trace = dlsym(library, "AsyncGetCallTrace");
	return jvm.get_call_trace && jvm_read_facts(&jvm, library);
}

static void attach(struct jvm_interface *vm)
{
	struct jvm_interface *tool;
	int32_t version = 0;
	char status[32];

	if (CALL(vm, JVM_GET_ENV, &tool, JVM_TOOL_INTERFACE_1_0) != 0) {
		adapter_register_unsupported("java", "A JVM without JVMTI");
		return;
	}

	CALL(tool, JVM_GET_VERSION_NUMBER, &version);
	jvm.release = (version >> 16) & 0xfff;
	snprintf(status, sizeof(status), "JVM %d", jvm.release);
	if (jvm.release < OLDEST_RELEASE || jvm.release > NEWEST_RELEASE ||
	    !find_entry_points(vm) || pthread_key_create(&jvm.jni_key, NULL) != 0 ||
	    !listen_to_events(tool)) {
		adapter_register_unsupported("java", status);
		return;
	}

	profd_runtime_register(&(struct profd_runtime){
		.size = sizeof(struct profd_runtime),
		.name = "java",
		.status = status,
		.callback = jvm_sample,
		.data = &jvm,
		.reasons = reasons,
	});
}

/* Always succeeds, as a failure would stop the JVM. */
int Agent_OnLoad(struct jvm_interface *vm, char *options, void *reserved)
{
	(void)reserved;

	if (!session_is_active())
		start_from_options(options);
	if (session_is_active() && !jvm.get_call_trace)
		attach(vm);
	return 0;
}
