/* fuzz_pclntab.c - any bytes as Go's function table give well-formed functions or a refusal. */
#include <assert.h>

#include "daemon/indexer/pclntab.h"

static void check_function(struct go_function *function, size_t table_bytes)
{
	uint64_t address = function->start;

	assert(strlen(function->name) < table_bytes && function->start < function->end);
	for (struct go_span span = { 0 }; go_function_next_span(function, &span);) {
		assert(span.start == address && span.end > address && span.end <= function->end);
		assert(span.depth >= 0 && span.depth < INT32_MAX - 8);
		address = span.end;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct pclntab table;
	struct go_function function;

	if (pclntab_parse(cursor_over(data, len), &table) < 0)
		return 0;
	for (size_t i = 0; i < table.function_count; i++)
		if (pclntab_function(&table, i, &function) == 0)
			check_function(&function, len);
	return 0;
}
