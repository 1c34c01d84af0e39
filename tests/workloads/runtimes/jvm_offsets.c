/* jvm_offsets.c - checks the adapter's view of JNI and JVMTI against the headers of one JDK. */
#include <jvmti.h>
#include <string.h>

#include "agentlib/runtimes/jvm_abi.h"
#include "offsets.h"

#define FUNCTION(index, member) AT((index) * sizeof(void *), struct jvmtiInterface_1_, member)
#define EVENT(name, member)                                                                        \
	SAME(JVM_EVENT_##name, JVMTI_EVENT_##name);                                                \
	AT((JVM_EVENT_##name - JVM_EVENT_VM_INIT) * sizeof(void *), jvmtiEventCallbacks, member)

int main(void)
{
	jvmtiCapabilities wanted = { .can_generate_compiled_method_load_events = 1,
		                     .can_generate_early_vmstart = 1 };
	uint64_t bits[2];

	memcpy(bits, &wanted, sizeof(bits));
	SAME(sizeof(bits), sizeof(wanted));
	SAME(JVM_CAN_SEE_COMPILED_METHODS | JVM_CAN_START_EARLY, bits[0]);
	SAME(JVM_TOOL_INTERFACE_1_0, JVMTI_VERSION_1_0);

	AT(JVM_GET_ENV * sizeof(void *), struct JNIInvokeInterface_, GetEnv);
	FUNCTION(JVM_SET_EVENT_NOTIFICATION_MODE, SetEventNotificationMode);
	FUNCTION(JVM_DEALLOCATE, Deallocate);
	FUNCTION(JVM_GET_CLASS_METHODS, GetClassMethods);
	FUNCTION(JVM_GET_LOADED_CLASSES, GetLoadedClasses);
	FUNCTION(JVM_GET_VERSION_NUMBER, GetVersionNumber);
	FUNCTION(JVM_SET_EVENT_CALLBACKS, SetEventCallbacks);
	FUNCTION(JVM_ADD_CAPABILITIES, AddCapabilities);

	EVENT(VM_INIT, VMInit);
	EVENT(VM_DEATH, VMDeath);
	EVENT(THREAD_START, ThreadStart);
	EVENT(THREAD_END, ThreadEnd);
	EVENT(CLASS_LOAD, ClassLoad);
	EVENT(CLASS_PREPARE, ClassPrepare);
	EVENT(COMPILED_METHOD_LOAD, CompiledMethodLoad);

	SAME(sizeof(struct jvm_option), sizeof(JavaVMOption));
	SAME(sizeof(struct jvm_init_arguments), sizeof(JavaVMInitArgs));
	AT(offsetof(struct jvm_init_arguments, option_count), JavaVMInitArgs, nOptions);
	AT(offsetof(struct jvm_init_arguments, options), JavaVMInitArgs, options);
	return mismatches > 0;
}
