/* lines.c - finds source lines and inlined calls in one file's DWARF.
 *
 * dwarf_addrdie needs .debug_aranges, which clang and Go do not write, and dwarf_getscopes walks
 * a whole unit for each address. So units and functions are sorted by address here. */
#include "cli/debuginfo/lines.h"

#include <dwarf.h>
#include <errno.h>

#include "base/map.h"
#include "cli/debuginfo/ranges.h"

#define MAX_SCOPE_DEPTH 256

/* The items of all ranges are offsets of entries. */
struct lines {
	Dwarf *dwarf;
	struct ranges units;
	struct map
		functions; /* From a unit's offset to its ranges, once it has been asked about. */
};

static int add_entry(struct ranges *ranges, Dwarf_Die *entry)
{
	struct item_range range = { .item = dwarf_dieoffset(entry) };
	Dwarf_Addr base;
	int r = 0;

	for (ptrdiff_t at = 0;
	     r >= 0 && (at = dwarf_ranges(entry, at, &base, &range.start, &range.end)) > 0;)
		r = ranges_add(ranges, range);
	return r;
}

int lines_new(Dwarf *dwarf, struct lines **ret)
{
	CLEANUP(lines_freep) struct lines *lines = calloc(1, sizeof(*lines));
	Dwarf_Die entry;

	if (!lines)
		return -ENOMEM;

	lines->dwarf = dwarf;
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &entry, NULL) == 0;) {
		int r = entry.addr ? add_entry(&lines->units, &entry) : 0;
		if (r < 0)
			return r;
	}
	ranges_sort(&lines->units);

	*ret = MOVE_PTR(lines);
	return 0;
}

void lines_free(struct lines *lines)
{
	struct ranges *functions;

	if (!lines)
		return;
	MAP_FOREACH(functions, &lines->functions) {
		ranges_release(functions);
		free(functions);
	}
	map_release(&lines->functions);
	ranges_release(&lines->units);
	free(lines);
}

static int add_function(Dwarf_Die *function, void *ranges)
{
	return add_entry(ranges, function) < 0 ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static const struct ranges *functions_of(struct lines *lines, Dwarf_Die *unit)
{
	struct ranges *functions = map_get(&lines->functions, dwarf_dieoffset(unit));

	if (functions)
		return functions;

	functions = calloc(1, sizeof(*functions));
	if (!functions || map_put(&lines->functions, dwarf_dieoffset(unit), functions) < 0) {
		free(functions);
		return NULL;
	}
	dwarf_getfuncs(unit, add_function, functions, 0);
	ranges_sort(functions);
	return functions;
}

static bool find_entry(struct lines *lines, const struct ranges *ranges, uint64_t address,
                       Dwarf_Die *ret)
{
	const struct item_range *range = ranges ? ranges_find(ranges, address) : NULL;

	return range && dwarf_offdie(lines->dwarf, range->item, ret);
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

static const char *symbol_of(Dwarf_Die *function)
{
	static const unsigned names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	Dwarf_Attribute attribute;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (dwarf_attr_integrate(function, names[i], &attribute))
			return or_empty(dwarf_formstring(&attribute));
	return "";
}

static bool read_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *ret)
{
	Dwarf_Attribute attribute;

	return dwarf_attr(entry, name, &attribute) && dwarf_formudata(&attribute, ret) == 0;
}

static void place_at_call(struct source_frame *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Files *files;
	Dwarf_Word number;

	caller->source = "";
	if (read_number(inlined, DW_AT_call_file, &number) &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		caller->source = or_empty(dwarf_filesrc(files, number, NULL, NULL));
	caller->line = read_number(inlined, DW_AT_call_line, &number) ? (uint32_t)number : 0;
}

/* Replaces scope with its child that covers address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	if (dwarf_child(scope, scope) != 0)
		return false;
	while (dwarf_haspc(scope, address) != 1)
		if (dwarf_siblingof(scope, scope) != 0)
			return false;
	return true;
}

static size_t find_calls(Dwarf_Die *unit, Dwarf_Die *scope, uint64_t address,
                         struct source_frame *frames)
{
	size_t count = 1;

	frames[0].function = symbol_of(scope);
	for (size_t depth = 0; depth < MAX_SCOPE_DEPTH && enter_scope(scope, address); depth++) {
		if (dwarf_tag(scope) != DW_TAG_inlined_subroutine)
			continue;
		/* Past the limit, the last frame makes way, so that the innermost is kept. */
		if (count < SOURCE_FRAMES_MAX)
			place_at_call(&frames[count++ - 1], unit, scope);
		frames[count - 1].function = symbol_of(scope);
	}
	return count;
}

size_t lines_find(struct lines *lines, uint64_t address,
                  struct source_frame frames[static SOURCE_FRAMES_MAX])
{
	Dwarf_Die unit;
	Dwarf_Die function;
	size_t count = 1;
	int number = 0;

	if (!find_entry(lines, &lines->units, address, &unit))
		return 0;

	Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
	if (!line)
		return 0;

	frames[0].function = "";
	if (find_entry(lines, functions_of(lines, &unit), address, &function))
		count = find_calls(&unit, &function, address, frames);

	dwarf_lineno(line, &number);
	frames[count - 1].source = or_empty(dwarf_linesrc(line, NULL, NULL));
	frames[count - 1].line = (uint32_t)number;
	return count;
}
