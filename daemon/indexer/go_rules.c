/* go_rules.c - takes names and rules from Go's function table, which survives stripping. */
#include "daemon/indexer/instruction.h"
#include "daemon/indexer/pclntab.h"
#include "daemon/indexer/sources.h"

/* In runtime.moduledata, which starts with the table's address, text comes after six slices and
 * three more words. */
#define MODULE_TEXT_OFFSET (sizeof(uint64_t) * 22)

#define PUSH_RBP 0x55
#define FRAME_POINTER_SLOT 2

enum role {
	ROLE_ORDINARY,
	ROLE_ROOT,
	ROLE_SWITCHES_STACK, /* Leaves rbp pointing into the stack that it came from. */
	ROLE_WRITES_SP,      /* Some other function whose depth table cannot be trusted. */
};

/* mcall and morestack are roots because the goroutine that called them may already be running
 * on another thread. The flags that newer tables have cover the rest. */
static const struct {
	const char *name;
	enum role role;
} special_functions[] = {
	{ "runtime.asmcgocall", ROLE_SWITCHES_STACK },
	{ "runtime.goexit", ROLE_ROOT },
	{ "runtime.mcall", ROLE_ROOT },
	{ "runtime.morestack", ROLE_ROOT },
	{ "runtime.mstart", ROLE_ROOT },
	{ "runtime.nanotime1", ROLE_WRITES_SP },
	{ "runtime.rt0_go", ROLE_ROOT },
	{ "runtime.sigtramp", ROLE_ORDINARY },
	{ "runtime.systemstack", ROLE_SWITCHES_STACK },
	{ "runtime.walltime1", ROLE_WRITES_SP },
};

static enum role role_of(const struct go_function *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(special_functions); i++)
		if (strcmp(function->name, special_functions[i].name) == 0)
			return special_functions[i].role;
	if (function->is_top_frame)
		return ROLE_ROOT;
	return function->writes_sp ? ROLE_WRITES_SP : ROLE_ORDINARY;
}

/* Where a prologue has stored the caller's rbp, and where it has made rbp point there. */
struct prologue {
	uint64_t saved_at;
	uint64_t linked_at;
};

/* Go 1.21 writes "push rbp; mov rsp, rbp", and older ones "sub rsp; mov rbp to its slot; lea".
 * span is the first in which the stack has grown. */
static struct prologue read_prologue(Elf *elf, const struct go_span *span)
{
	static const uint8_t store_near[] = { 0x48, 0x89, 0x6c, 0x24 };
	static const uint8_t store_far[] = { 0x48, 0x89, 0xac, 0x24 };
	static const uint8_t store_top[] = { 0x48, 0x89, 0x2c, 0x24 };
	struct prologue prologue = { span->start, UINT64_MAX };
	struct cursor code = elf_file_bytes_at(elf, span->start - 1);
	bool pushed = cursor_u8(&code) == PUSH_RBP && span->depth == 8;
	bool stored = cursor_starts_with(&code, store_near, sizeof(store_near)) ||
	              cursor_starts_with(&code, store_far, sizeof(store_far)) ||
	              cursor_starts_with(&code, store_top, sizeof(store_top));

	if (stored)
		prologue.saved_at += instruction_decode(&code, span->start).length;
	if ((!pushed && !stored) || !cursor_left(&code))
		return (struct prologue){ UINT64_MAX, UINT64_MAX };

	prologue.linked_at =
		prologue.saved_at + instruction_decode(&code, prologue.saved_at).length;
	return prologue;
}

static struct unwind_rule rule_for(enum role role, const struct prologue *prologue,
                                   uint64_t address, int64_t depth)
{
	struct unwind_rule rule = rule_at_depth((int32_t)depth);
	bool has_frame = prologue->linked_at != UINT64_MAX;

	if (role == ROLE_ROOT)
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (role != ROLE_ORDINARY && depth > 0 && address >= prologue->linked_at)
		return (struct unwind_rule){ .kind = UNWIND_STACK_SWITCH };
	if (role != ROLE_ORDINARY && !has_frame)
		return (struct unwind_rule){ .kind = role == ROLE_SWITCHES_STACK
			                                     ? UNWIND_STACK_SWITCH
			                                     : UNWIND_UNSUPPORTED };

	/* Go's functions preserve no register but rbp. */
	memset(rule.saved, UNWIND_SLOT_UNKNOWN, sizeof(rule.saved));
	rule.saved[UNWIND_SAVED_RBP] = depth > 0 && address >= prologue->saved_at
	                                       ? FRAME_POINTER_SLOT
	                                       : UNWIND_SLOT_UNCHANGED;
	return rule;
}

static struct prologue find_prologue(Elf *elf, struct go_function function)
{
	for (struct go_span span = { 0 }; go_function_next_span(&function, &span);)
		if (span.depth > 0)
			return read_prologue(elf, &span);
	return (struct prologue){ UINT64_MAX, UINT64_MAX };
}

static void add_rules(struct indexing *job, struct go_function *function)
{
	size_t sigreturn = sigreturn_length(elf_file_bytes_at(job->elf, function->start));
	struct prologue prologue = find_prologue(job->elf, *function);
	enum role role = role_of(function);

	if (sigreturn) {
		rule_table_add_sigreturn(job->rules, function->start, function->start + sigreturn);
		return;
	}
	for (struct go_span span = { 0 }; go_function_next_span(function, &span);) {
		const uint64_t ends[] = { prologue.saved_at, prologue.linked_at, span.end };
		uint64_t start = span.start;

		for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
			if (ends[i] <= start || ends[i] > span.end)
				continue;

			struct unwind_rule rule = rule_for(role, &prologue, start, span.depth);
			rule_table_add(job->rules, start, ends[i], &rule);
			start = ends[i];
		}
	}
}

/* Sections are merged or renamed by other linkers, so look for the table's header instead. */
static bool find_table(Elf *elf, struct pclntab *ret, uint64_t *ret_address)
{
	static const uint8_t header_middle[] = { 0xff, 0xff, 0xff, 0, 0, 1, 8 };
	struct go_function first;
	GElf_Phdr segment;
	GElf_Shdr section;

	if (elf_file_section(elf, ".gopclntab", &section)) {
		*ret_address = section.sh_addr;
		return pclntab_parse(elf_file_bytes_at(elf, section.sh_addr), ret) == 0;
	}
	for (size_t i = 0; elf_file_next_segment(elf, PT_LOAD, &i, &segment);) {
		struct cursor bytes = elf_file_bytes_at(elf, segment.p_vaddr);

		while (cursor_skip_to(&bytes, header_middle, sizeof(header_middle))) {
			*ret_address = segment.p_vaddr + bytes.pos - 1;
			if (*ret_address % 8 == 0 &&
			    pclntab_parse(elf_file_bytes_at(elf, *ret_address), ret) == 0 &&
			    pclntab_function(ret, 0, &first) == 0)
				return true;
			cursor_u8(&bytes);
		}
	}
	return false;
}

/* Finds a relocation that puts a pointer with this value, or at this place; the other is 0. */
static bool find_relocation(Elf *elf, uint64_t place, uint64_t value, Elf64_Rela *ret)
{
	Elf_Scn *section = elf_file_section(elf, ".rela.dyn", NULL);
	struct cursor c =
		elf_file_section_bytes(section ? section : elf_file_section(elf, ".rela", NULL));
	struct dynamic dynamic;

	if (!cursor_left(&c)) {
		dynamic_read(elf, &dynamic);
		c = dynamic.relocations;
	}
	while (cursor_left(&c)) {
		cursor_read(&c, ret, sizeof(*ret));
		if (ELF64_R_TYPE(ret->r_info) == R_X86_64_RELATIVE &&
		    (place ? ret->r_offset == place : (uint64_t)ret->r_addend == value))
			return true;
	}
	return false;
}

static uint64_t find_module(Elf *elf, uint64_t table_address)
{
	Elf64_Rela relocation;
	GElf_Phdr segment;

	if (find_relocation(elf, 0, table_address, &relocation))
		return relocation.r_offset;
	for (size_t i = 0; elf_file_next_segment(elf, PT_LOAD, &i, &segment);) {
		struct cursor data = elf_file_bytes_at(elf, segment.p_vaddr);

		if ((segment.p_flags & PF_W) &&
		    cursor_skip_to(&data, &table_address, sizeof(table_address)))
			return segment.p_vaddr + data.pos;
	}
	return 0;
}

/* The header lacks it when lld leaves it to a relocation, and in the newest tables. */
static uint64_t find_text_start(Elf *elf, uint64_t table_address)
{
	uint64_t module = find_module(elf, table_address);
	struct cursor field = elf_file_bytes_at(elf, module + MODULE_TEXT_OFFSET);
	Elf64_Rela relocation;

	if (!module)
		return 0;
	if (find_relocation(elf, module + MODULE_TEXT_OFFSET, 0, &relocation))
		return (uint64_t)relocation.r_addend;
	return cursor_u64(&field);
}

static bool has_go_sections(Elf *elf)
{
	return elf_file_section(elf, ".gopclntab", NULL) ||
	       elf_file_section(elf, ".go.buildinfo", NULL) ||
	       elf_file_section(elf, ".note.go.buildid", NULL);
}

int read_go_table(struct indexing *job)
{
	struct pclntab table;
	uint64_t address;
	uint64_t covered = 0;

	if (!job->is_64_bit || (job->has_sections && !has_go_sections(job->elf)) ||
	    !find_table(job->elf, &table, &address))
		return 0;
	if (table.version >= PCLNTAB_1_18 && table.text_start == 0) {
		table.text_start = find_text_start(job->elf, address);
		if (table.text_start == 0)
			return 0;
	}

	job->is_go = true;
	for (size_t i = 0; i < table.function_count; i++) {
		struct go_function function;

		if (pclntab_function(&table, i, &function) < 0 || function.start < covered ||
		    function.end - function.start > elf_file_bytes_at(job->elf, function.start).len)
			continue;
		covered = function.end;

		/* An entry without depths stands for C code, which has names of its own. */
		if (!cursor_left(&function.depths))
			continue;
		add_rules(job, &function);

		int r = symbol_table_add(job->symbols, function.start,
		                         function.end - function.start, function.name,
		                         SYMBOL_GLOBAL);
		if (r < 0)
			return r;
	}
	return 0;
}
