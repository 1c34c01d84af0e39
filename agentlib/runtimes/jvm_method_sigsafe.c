/* jvm_method_sigsafe.c - reads a Java method's name, source file and lines from HotSpot.
 *
 * JVMTI's functions for these may allocate and block. A method cannot be unloaded while it is on
 * the interrupted thread's stack, so its metadata stands still. */
#include <string.h>

#include "agentlib/runtimes/jvm.h"
#include "base/macros.h"

#define HAS_LINE_TABLE 1
#define LINE_ENTRIES_MAX 16384
#define LINE_ESCAPE 0xff

struct reader {
	const struct jvm *jvm;
	struct memory *memory;
};

static uintptr_t member(const struct reader *r, uintptr_t object, enum jvm_fact offset)
{
	return memory_word(r->memory, object + r->jvm->facts[offset]);
}

static uint16_t short_member(const struct reader *r, uintptr_t object, enum jvm_fact offset)
{
	return memory_u16(r->memory, object + r->jvm->facts[offset]);
}

static uintptr_t constant(const struct reader *r, uintptr_t constants, uint16_t index)
{
	return member(r, constants + index * sizeof(uintptr_t), JVM_CONSTANTS_SIZE);
}

static const char *symbol_text(const struct reader *r, uintptr_t symbol, uint32_t *ret_length)
{
	uint16_t length = short_member(r, symbol, JVM_SYMBOL_LENGTH);
	const char *text = memory_view(r->memory, symbol + r->jvm->facts[JVM_SYMBOL_BYTES], length);

	*ret_length = text ? length : 0;
	return text ? text : "";
}

/* A hidden class, such as a lambda's, ends in "+0x" and an address that differs in every run. */
static size_t without_address(const char *class, size_t length)
{
	for (size_t i = 0; i + 2 < length; i++)
		if (class[i] == '+' && class[i + 1] == '0' && class[i + 2] == 'x')
			return i;
	return length;
}

/* If it is too long, the start of the package goes. */
static uint32_t join_name(const char *class, size_t class_length, const char *method,
                          size_t method_length, char buffer[static PROFD_RUNTIME_TEXT_MAX])
{
	size_t of_method = MIN(method_length, PROFD_RUNTIME_TEXT_MAX - 1);
	size_t of_class = MIN(class_length, PROFD_RUNTIME_TEXT_MAX - 1 - of_method);

	memcpy(buffer, class + class_length - of_class, of_class);
	for (size_t i = 0; i < of_class; i++)
		if (buffer[i] == '/')
			buffer[i] = '.';
	buffer[of_class] = '.';
	memcpy(buffer + of_class + 1, method, of_method);
	return (uint32_t)(of_class + 1 + of_method);
}

/* Pack200's UNSIGNED5, with the sign in the lowest bit. From JDK 20, it avoids zero bytes. */
static int32_t read_signed(const struct reader *r, uintptr_t *at)
{
	const uint32_t first_continued = 192, bias = r->jvm->release >= 20;
	uint32_t value = 0;

	for (unsigned shift = 0; shift < 30; shift += 6) {
		uint32_t byte = memory_u8(r->memory, (*at)++);

		value += (byte - bias) << shift;
		if (byte < first_continued)
			break;
	}
	return (int32_t)((value >> 1) ^ -(value & 1));
}

/* The table follows the bytecode. It holds changes of position and line, in no set order: in one
 * byte if they are small, and else after an escape. */
static uint32_t line_of(const struct reader *r, uintptr_t body, int32_t wanted)
{
	uintptr_t at =
		body + r->jvm->facts[JVM_BODY_SIZE] + short_member(r, body, JVM_BODY_CODE_SIZE);
	int64_t position = 0, line = 0, best_position = -1, best_line = 0;

	if (wanted < 0 || !(short_member(r, body, JVM_BODY_FLAGS) & HAS_LINE_TABLE))
		return 0;

	for (int i = 0; i < LINE_ENTRIES_MAX; i++) {
		uint8_t byte = memory_u8(r->memory, at++);

		if (byte == 0)
			break;
		position += byte == LINE_ESCAPE ? read_signed(r, &at) : byte >> 3;
		line += byte == LINE_ESCAPE ? read_signed(r, &at) : byte & 7;
		if (position <= wanted && position >= best_position) {
			best_position = position;
			best_line = line;
		}
	}
	return (uint32_t)best_line;
}

void jvm_describe_call(const struct jvm *jvm, struct memory *memory,
                       const struct jvm_call_frame *call,
                       char buffer[static PROFD_RUNTIME_TEXT_MAX], struct profd_frame *frame)
{
	static const char unknown[] = "[unknown Java method]";
	const struct reader r = { jvm, memory };

	frame->name = unknown;
	frame->name_length = sizeof(unknown) - 1;
	frame->source_length = 0;
	frame->line = 0;
	if (!call->method_id)
		return;

	uintptr_t body = member(&r, memory_word(memory, call->method_id), JVM_METHOD_BODY);
	uintptr_t constants = member(&r, body, JVM_BODY_CONSTANTS);
	uintptr_t class_name =
		member(&r, member(&r, constants, JVM_CONSTANTS_CLASS), JVM_CLASS_NAME);
	uintptr_t method_name =
		constant(&r, constants, short_member(&r, body, JVM_BODY_NAME_INDEX));
	uint16_t source = short_member(&r, constants, JVM_CONSTANTS_SOURCE_INDEX);
	uint32_t class_length, method_length;
	const char *class = symbol_text(&r, class_name, &class_length);
	const char *method = symbol_text(&r, method_name, &method_length);

	frame->name = buffer;
	frame->name_length = join_name(class, without_address(class, class_length), method,
	                               method_length, buffer);
	if (source)
		frame->source =
			symbol_text(&r, constant(&r, constants, source), &frame->source_length);
	frame->line = line_of(&r, body, call->bytecode_index);
}
