/* plt.c - names the stubs of the procedure linkage tables, and gives rules to those without.
 *
 * Linkers lay stubs out differently, but each is a straight run of code that ends in a jump. */
#include <errno.h>

#include "base/map.h"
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

static int map_slots_of(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, struct map *names)
{
	Elf_Scn *symbol_section = elf_getscn(elf, header->sh_link);
	Elf_Data *relocations = elf_getdata(section, NULL);
	Elf_Data *symbols = elf_getdata(symbol_section, NULL);
	GElf_Shdr symbol_header;
	GElf_Rela relocation;
	GElf_Sym symbol;

	if (!relocations || !symbols || !gelf_getshdr(symbol_section, &symbol_header))
		return 0;

	for (int i = 0; i < INT_MAX && gelf_getrela(relocations, i, &relocation); i++) {
		uint64_t type = GELF_R_TYPE(relocation.r_info);

		if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
		    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			continue;

		char *name = elf_strptr(elf, symbol_header.sh_link, symbol.st_name);
		if (name && name[0] && map_put(names, relocation.r_offset, name) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Maps the address of each slot to the name of the function that the loader puts there. */
static int map_slots(Elf *elf, struct map *names)
{
	GElf_Shdr header;
	int r = 0;

	for (Elf_Scn *section = NULL; r >= 0 && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    (header.sh_flags & SHF_ALLOC))
			r = map_slots_of(elf, section, &header, names);
	return r;
}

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

int read_plt(struct indexing *job)
{
	static const char *const sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	CLEANUP(map_release) struct map names = { 0 };

	if (!job->is_64_bit)
		return 0;

	int r = map_slots(job->elf, &names);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(sections); i++)
		r = read_section(job, sections[i], &names);
	return r;
}
