/* plt.c - names the stubs of the procedure linkage tables, and gives rules to those without.
 *
 * Linkers lay stubs out differently, but each is a straight run of code that ends in a jump. */
#include "daemon/indexer/got_slots.h"
#include "daemon/indexer/instruction.h"
#include "daemon/indexer/sources.h"

#define MAX_STUB_INSTRUCTIONS 8
#define MAX_NAME_BYTES 4000

/* The lazy binder is entered with the relocation's number and the link map on the stack. */
#define BINDER_DEPTH 16

struct stub {
	struct instruction code[MAX_STUB_INSTRUCTIONS];
	size_t count;
	uint64_t start;
	uint64_t end;
	uint64_t slot; /* The entry of the global offset table that it jumps through, or 0. */
	int32_t pushed_bytes;
	bool enters_binder;
};

/* False if the next run of code is not a stub. */
static bool read_stub(struct cursor *code, uint64_t section_address, struct stub *stub)
{
	*stub = (struct stub){ 0 };
	while (cursor_left(code) && stub->count < MAX_STUB_INSTRUCTIONS) {
		struct instruction in = instruction_decode(code, section_address + code->pos);

		if (in.flow == FLOW_PADDING)
			continue;
		if ((in.flow != FLOW_NEXT && in.flow != FLOW_JUMP) ||
		    (in.effect != STACK_KEEP && in.effect != STACK_PUSH))
			return false;

		stub->code[stub->count++] = in;
		if (in.effect == STACK_PUSH) {
			stub->pushed_bytes += 8;
			stub->enters_binder |= in.memory != 0;
		}
		if (in.flow == FLOW_JUMP) {
			stub->start = stub->code[0].address;
			stub->end = in.address + in.length;
			stub->slot = in.memory;
			return stub->pushed_bytes <= BINDER_DEPTH;
		}
	}
	return false;
}

static void add_rules(struct rule_table *rules, const struct stub *stub)
{
	int32_t depth = stub->enters_binder ? BINDER_DEPTH - stub->pushed_bytes : 0;

	for (size_t i = 0; i < stub->count; i++) {
		const struct instruction *in = &stub->code[i];
		struct unwind_rule rule = rule_at_depth(depth);

		rule_table_add(rules, in->address, in->address + in->length, &rule);
		if (in->effect == STACK_PUSH)
			depth += 8;
	}
}

static int add_name(struct symbol_table *symbols, const struct stub *stub, const char *callee)
{
	char name[MAX_NAME_BYTES + sizeof(PLT_SUFFIX)];

	if (!callee)
		return symbol_table_add_unnamed(symbols, stub->start, stub->end - stub->start);
	(void)snprintf(name, sizeof(name), "%.*s" PLT_SUFFIX, MAX_NAME_BYTES, callee);
	return symbol_table_add(symbols, stub->start, stub->end - stub->start, name, SYMBOL_GLOBAL);
}

static int read_section(struct indexing *job, const char *name, const struct map *names)
{
	GElf_Shdr header = { 0 };
	struct cursor code = elf_file_section_bytes(elf_file_section(job->elf, name, &header));
	struct stub stub;
	int r = 0;

	while (r >= 0 && cursor_left(&code)) {
		if (!read_stub(&code, header.sh_addr, &stub))
			continue;
		if (rule_table_is_gap(job->rules, stub.start, stub.end))
			add_rules(job->rules, &stub);
		r = add_name(job->symbols, &stub, map_get(names, stub.slot));
	}
	return r;
}

/* Without section headers, a stub shows by its jump: no other code goes through the PLT's slots. */
static int search_segment(struct indexing *job, uint64_t address, const struct map *names)
{
	static const uint8_t jump_through_memory[] = { 0xff, 0x25 };
	struct cursor code = elf_file_bytes_at(job->elf, address);
	int r = 0;

	while (r >= 0 && cursor_skip_to(&code, jump_through_memory, sizeof(jump_through_memory))) {
		struct stub stub = { .start = address + code.pos };

		cursor_take(&code, sizeof(jump_through_memory));
		struct cursor operand = code;
		int32_t distance = (int32_t)cursor_u32(&operand);
		stub.end = address + operand.pos;

		const char *callee = map_get(names, stub.end + (uint64_t)(int64_t)distance);
		if (callee)
			r = add_name(job->symbols, &stub, callee);
	}
	return r;
}

int read_plt(struct indexing *job)
{
	static const char *const sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	CLEANUP(map_release) struct map names = { 0 };
	GElf_Phdr segment;

	if (!job->is_64_bit)
		return 0;

	int r = got_slots_read(job, &names);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(sections); i++)
		r = read_section(job, sections[i], &names);
	if (job->has_sections)
		return r;

	for (size_t i = 0; r >= 0 && elf_file_next_segment(job->elf, PT_LOAD, &i, &segment);)
		if (segment.p_flags & PF_X)
			r = search_segment(job, segment.p_vaddr, &names);
	return r;
}
