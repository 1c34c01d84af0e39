/* fuzz_index.c - lookups stay in bounds on any index, even one with a right checksum. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/io.h"
#include "daemon/index/index.h"
#include "daemon/index/index_format.h"

#define MAX_STEPS 2000

static void look_up_everything(const struct index *ix, size_t index_bytes)
{
	uint64_t address = 0;

	assert(strlen(index_build_id(ix)) < index_bytes && strlen(index_soname(ix)) < index_bytes);
	for (size_t i = 0; i < MAX_STEPS && address != UINT64_MAX; i++) {
		struct unwind_rule rule;
		uint64_t next = index_rule(ix, address, &rule);
		struct index_function function = index_function(ix, address);

		assert(next > address);
		assert(rule.kind <= UNWIND_UNSUPPORTED && rule.cfa_register < UNWIND_REGISTERS);
		assert(!function.name || strlen(function.name) < index_bytes);
		index_mapping_address(ix, address, next - address, &function.start);
		address = next;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	CLEANUP(closep) int fd = memfd_create("index", MFD_CLOEXEC);
	CLEANUP(index_freep) struct index *ix = NULL;

	if (write_all(fd, data, len) < 0)
		abort();
	if (len >= INDEX_CHECKSUM_START) {
		uint64_t checksum =
			XXH3_64bits(data + INDEX_CHECKSUM_START, len - INDEX_CHECKSUM_START);

		if (pwrite(fd, &checksum, sizeof(checksum),
		           offsetof(struct index_header, checksum)) < 0)
			abort();
	}
	if (index_new(fd, &ix) == 0)
		look_up_everything(ix, len);
	return 0;
}
