/* fuzz_elf.c - any bytes as an executable give an index that loads, or a refusal. */
#include <assert.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/io.h"
#include "daemon/index/index.h"
#include "daemon/indexer/indexer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	CLEANUP(closep) int elf_fd = memfd_create("elf", MFD_CLOEXEC);
	CLEANUP(closep) int index_fd = memfd_create("index", MFD_CLOEXEC);
	CLEANUP(index_freep) struct index *ix = NULL;

	if (write_all(elf_fd, data, len) < 0)
		abort();

	int r = indexer_build(elf_fd, -1, index_fd);
	if (r == 0)
		r = index_new(index_fd, &ix);
	assert(r == 0 || r == -ENOEXEC);
	return 0;
}
