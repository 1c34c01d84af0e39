/* python_code_sigsafe.c - reads the name, file and line numbers of a Python code object.
 *
 * CPython describes the line tables in Objects/lnotab_notes.txt and Objects/locations.md. */
#include <string.h>

#include "agentlib/runtimes/python.h"
#include "base/cursor.h"
#include "base/macros.h"

#define LINE_TABLE_BYTES_MAX (256 << 10)
#define UTF8_BYTES_MAX 4

/* The forms of an entry in the table of 3.11 and later; lower ones stay on the same line. */
enum {
	LOCATION_ONE_LINE = 10,
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG = 14,
	LOCATION_NONE = 15,
};

static const void *view(struct memory *memory, uintptr_t address, size_t size)
{
	return memory ? memory_view(memory, address, size) : memory_trusted(address);
}

static uintptr_t word_at(const void *object, size_t offset)
{
	uintptr_t word;

	memcpy(&word, (const char *)object + offset, sizeof(word));
	return word;
}

static size_t encode_utf8(uint32_t c, char *out)
{
	static const uint8_t first_byte[] = { 0, 0xc0, 0xe0, 0xf0 };
	size_t extra = (size_t)(c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

	out[0] = (char)(first_byte[extra] | c >> (6 * extra));
	for (size_t i = 1; i <= extra; i++)
		out[i] = (char)(0x80 | ((c >> (6 * (extra - i))) & 0x3f));
	return extra + 1;
}

/* Writes backwards from the buffer's end, so that a long path keeps its last part. */
static const char *convert(const uint8_t *characters, size_t count, size_t width,
                           char buffer[static PROFD_RUNTIME_TEXT_MAX], uint32_t *ret_length)
{
	size_t start = PROFD_RUNTIME_TEXT_MAX;

	while (count-- > 0 && start >= UTF8_BYTES_MAX) {
		char bytes[UTF8_BYTES_MAX];
		uint32_t c = 0;

		for (size_t i = 0; i < width; i++)
			c |= (uint32_t)characters[count * width + i] << (8 * i);
		for (size_t i = encode_utf8(c, bytes); i > 0; i--)
			buffer[--start] = bytes[i - 1];
	}
	*ret_length = (uint32_t)(PROFD_RUNTIME_TEXT_MAX - start);
	return buffer + start;
}

static const char *read_str(const struct python_layout *layout, struct memory *memory,
                            uintptr_t str, char buffer[static PROFD_RUNTIME_TEXT_MAX],
                            uint32_t *ret_length)
{
	const uint8_t *header = view(memory, str, layout->ascii_data);
	uint8_t state = header ? header[PYTHON_STR_STATE] : 0;
	size_t width = (state >> PYTHON_STR_KIND_SHIFT) & 7;

	/* Only an instance of a subclass of str is not compact. */
	*ret_length = 1;
	if (!(state & PYTHON_STR_COMPACT) || width > sizeof(uint32_t))
		return "?";

	bool ascii = state & PYTHON_STR_ASCII;
	size_t length = word_at(header, PYTHON_OBJECT_SIZE);
	size_t kept = MIN(length, PROFD_RUNTIME_TEXT_MAX);
	uintptr_t start = str + (ascii ? layout->ascii_data : layout->compact_data);
	const void *characters = view(memory, start + (length - kept) * width, kept * width);

	if (!characters)
		return "?";
	*ret_length = (uint32_t)kept;
	return ascii ? characters : convert(characters, kept, width, buffer, ret_length);
}

void python_code_name(const struct python_layout *layout, struct memory *memory, uintptr_t code,
                      struct python_texts *texts, struct profd_frame *frame)
{
	const void *object = memory_trusted(code);

	frame->name = read_str(layout, memory, word_at(object, layout->code_name), texts->name,
	                       &frame->name_length);
	frame->source = read_str(layout, memory, word_at(object, layout->code_filename),
	                         texts->source, &frame->source_length);
}

/* 3.9: pairs of the bytes to skip, and the change of line that then applies. */
static int64_t line_from_lnotab(struct cursor table, int64_t line, int64_t offset)
{
	for (;;) {
		offset -= cursor_u8(&table);
		if (offset < 0 || table.failed)
			return line;
		line += (int8_t)cursor_u8(&table);
	}
}

/* 3.10: pairs of a range's length, and the change of line that applies to it. */
static int64_t line_from_ranges(struct cursor table, int64_t line, int64_t offset)
{
	while (!table.failed) {
		offset -= cursor_u8(&table);

		int8_t change = (int8_t)cursor_u8(&table);

		if (change != INT8_MIN)
			line += change;
		if (offset < 0)
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

static int64_t read_signed_varint(struct cursor *table)
{
	uint32_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned shift = 0; shift < 32 && (byte & 0x40); shift += 6) {
		byte = cursor_u8(table);
		value |= (uint32_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

/* 3.11 and later: only an entry's first byte has its top bit set. */
static int64_t line_from_locations(struct cursor table, int64_t line, int64_t offset)
{
	while (!table.failed) {
		uint8_t byte = cursor_u8(&table);
		int form = (byte >> 3) & 15;

		if (!(byte & 0x80))
			continue;
		if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG)
			line += read_signed_varint(&table);
		else if (form > LOCATION_ONE_LINE && form != LOCATION_NONE)
			line += form - LOCATION_ONE_LINE;

		offset -= 2 * (int64_t)((byte & 7) + 1);
		if (offset < 0)
			return form == LOCATION_NONE ? 0 : line;
	}
	return 0;
}

uint32_t python_code_line(const struct python_layout *layout, struct memory *memory, uintptr_t code,
                          int64_t offset)
{
	int64_t line = (int32_t)word_at(memory_trusted(code), layout->code_first_line);
	uintptr_t bytes = word_at(memory_trusted(code), layout->code_line_table);
	const void *header = view(memory, bytes, PYTHON_BYTES_DATA);

	if (!header || offset < 0)
		return (uint32_t)line;

	size_t size = MIN(word_at(header, PYTHON_OBJECT_SIZE), LINE_TABLE_BYTES_MAX);
	const void *data = view(memory, bytes + PYTHON_BYTES_DATA, size);

	if (!data)
		return 0;
	if (layout->minor >= 11)
		line = line_from_locations(cursor_over(data, size), line, offset);
	else if (layout->minor == 10)
		line = line_from_ranges(cursor_over(data, size), line, offset);
	else
		line = line_from_lnotab(cursor_over(data, size), line, offset);
	return line > 0 ? (uint32_t)line : 0;
}
