/* jvm_facts.c - reads the layout of HotSpot's structures from the tables that it exports. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "agentlib/runtimes/jvm.h"

#define MISSING UINTPTR_MAX

/* "Type::member", or "Type" for its size. */
static const char fact_names[JVM_FACTS][40] = {
	[JVM_METHOD_BODY] = "Method::_constMethod",
	[JVM_BODY_CONSTANTS] = "ConstMethod::_constants",
	[JVM_BODY_NAME_INDEX] = "ConstMethod::_name_index",
	[JVM_BODY_CODE_SIZE] = "ConstMethod::_code_size",
	[JVM_BODY_FLAGS] = "ConstMethod::_flags",
	[JVM_CONSTANTS_CLASS] = "ConstantPool::_pool_holder",
	[JVM_CONSTANTS_SOURCE_INDEX] = "ConstantPool::_source_file_name_index",
	[JVM_CLASS_NAME] = "Klass::_name",
	[JVM_SYMBOL_LENGTH] = "Symbol::_length",
	[JVM_SYMBOL_BYTES] = "Symbol::_body",
	[JVM_CODE_LOW] = "CodeCache::_low_bound",
	[JVM_CODE_HIGH] = "CodeCache::_high_bound",
	[JVM_THREAD_STATE] = "JavaThread::_thread_state",
	[JVM_THREAD_ANCHOR] = "JavaThread::_anchor",
	[JVM_ANCHOR_SP] = "JavaFrameAnchor::_last_Java_sp",
	[JVM_ANCHOR_PC] = "JavaFrameAnchor::_last_Java_pc",
	[JVM_ANCHOR_FP] = "JavaFrameAnchor::_last_Java_fp",
	[JVM_INTERPRETER] = "AbstractInterpreter::_code",
	[JVM_STUBS_START] = "StubQueue::_stub_buffer",
	[JVM_STUBS_BYTES] = "StubQueue::_buffer_limit",
	[JVM_THREAD_SIZE] = "JavaThread",
	[JVM_BODY_SIZE] = "ConstMethod",
	[JVM_CONSTANTS_SIZE] = "ConstantPool",
};

/* The value of the variable gHotSpotVM<table><suffix>, or 0. */
static uintptr_t exported(void *library, const char *table, const char *suffix)
{
	char name[64];

	snprintf(name, sizeof(name), "gHotSpotVM%s%s", table, suffix);

	const uintptr_t *variable = dlsym(library, name);

	return variable ? *variable : 0;
}

static uintptr_t word_at(uintptr_t address)
{
	return *(const uintptr_t *)memory_trusted(address);
}

static const char *text_at(uintptr_t address)
{
	return memory_trusted(word_at(address));
}

static void note(struct jvm *jvm, const char *name, uintptr_t value)
{
	for (size_t i = 0; i < JVM_FACTS; i++)
		if (strcmp(name, fact_names[i]) == 0)
			jvm->facts[i] = value;
}

static void read_members(struct jvm *jvm, void *library)
{
	uintptr_t stride = exported(library, "Struct", "EntryArrayStride");
	uintptr_t type = exported(library, "Struct", "EntryTypeNameOffset");
	uintptr_t member = exported(library, "Struct", "EntryFieldNameOffset");
	uintptr_t offset = exported(library, "Struct", "EntryOffsetOffset");
	uintptr_t address = exported(library, "Struct", "EntryAddressOffset");

	for (uintptr_t entry = exported(library, "Struct", "s");
	     entry && stride && text_at(entry + type); entry += stride) {
		const char *field = text_at(entry + member);
		char name[sizeof(fact_names[0]) + 1];

		/* Some have since been wrapped in a struct or an array: "_flags._flags". */
		snprintf(name, sizeof(name), "%s::%.*s", text_at(entry + type),
		         (int)strcspn(field, ".["), field);
		/* Whichever of the two does not apply is 0. */
		note(jvm, name, word_at(entry + offset) + word_at(entry + address));
	}
}

static void read_sizes(struct jvm *jvm, void *library)
{
	uintptr_t stride = exported(library, "Type", "EntryArrayStride");
	uintptr_t type = exported(library, "Type", "EntryTypeNameOffset");
	uintptr_t size = exported(library, "Type", "EntrySizeOffset");

	for (uintptr_t entry = exported(library, "Type", "s");
	     entry && stride && text_at(entry + type); entry += stride)
		note(jvm, text_at(entry + type), word_at(entry + size));
}

bool jvm_read_facts(struct jvm *jvm, void *library)
{
	for (size_t i = 0; i < JVM_FACTS; i++)
		jvm->facts[i] = MISSING;

	read_members(jvm, library);
	read_sizes(jvm, library);

	for (size_t i = 0; i < JVM_FACTS; i++)
		if (jvm->facts[i] == MISSING)
			return false;
	return true;
}
