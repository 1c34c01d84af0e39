/* block.c - creates the shared block and publishes the registration in it. */
#include "agentlib/block.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agentlib/system.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8U
#endif

#define RING_OFFSET AGENT_HEADER_BYTES
#define NAMES_OFFSET (RING_OFFSET + BLOCK_RING_BYTES)
#define BLOCK_BYTES (NAMES_OFFSET + BLOCK_NAMES_BYTES)
#define BEACON_BYTES (2 * PAGE_BYTES)

struct block *_Atomic process_block;

static int map_private_part(void)
{
	if (process_block)
		return 0;

	struct block *block = mmap(NULL, sizeof(*block), PROT_READ | PROT_WRITE,
	                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (block == MAP_FAILED)
		return -errno;
	if (madvise(block, sizeof(*block), MADV_WIPEONFORK) < 0) {
		int r = -errno;

		munmap(block, sizeof(*block));
		return r;
	}
	process_block = block;
	return 0;
}

static int create_sealed_file(void)
{
	const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	struct rlimit limit;

	/* Growing a memfd beyond this limit raises SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < BLOCK_BYTES)
		return -EFBIG;

	CLEANUP(closep) int fd = memfd_create(AGENT_MEMFD_NAME, flags | MFD_NOEXEC_SEAL);
	if (fd < 0 && errno == EINVAL) /* Before Linux 6.3. */
		fd = memfd_create(AGENT_MEMFD_NAME, flags);
	if (fd < 0 || ftruncate(fd, BLOCK_BYTES) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static void *map_shared(int fd, size_t bytes, int protection)
{
	void *memory = mmap(NULL, bytes, protection, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, bytes, MADV_DONTFORK);
	madvise(memory, bytes, MADV_DONTDUMP);
	return memory;
}

static void write_settings(struct agent_header *header, const struct agent_settings *settings,
                           const struct agent_runtime *runtimes)
{
	header->settings = *settings;
	memcpy(header->runtimes, runtimes, settings->runtime_count * sizeof(*runtimes));
	header->settings_checksum = agent_settings_checksum(header);
}

int block_create(const struct agent_settings *settings, const struct agent_runtime *runtimes)
{
	int r = map_private_part();
	if (r < 0)
		return r;

	CLEANUP(closep) int fd = create_sealed_file();
	if (fd < 0)
		return fd;

	uint8_t *memory = map_shared(fd, BLOCK_BYTES, PROT_READ | PROT_WRITE);
	if (!memory)
		return -errno;

	/* Under strict overcommit, the first store could get SIGBUS. */
	for (size_t offset = 0; offset < AGENT_HEADER_BYTES; offset += PAGE_BYTES) {
		if (!page_is_readable((uintptr_t)memory + offset)) {
			munmap(memory, BLOCK_BYTES);
			return -ENOMEM;
		}
	}

	struct agent_header *header = (struct agent_header *)memory;
	header->magic = AGENT_MAGIC;
	header->version = AGENT_VERSION;
	header->ring_offset = RING_OFFSET;
	header->ring_bytes = BLOCK_RING_BYTES;
	header->names_offset = NAMES_OFFSET;
	header->names_bytes = BLOCK_NAMES_BYTES;
	write_settings(header, settings, runtimes);

	struct block *block = process_block;
	block->ring = memory + RING_OFFSET;
	block->names = memory + NAMES_OFFSET;
	block->names_used = sizeof(struct agent_name);
	block->header = header;

	/* Last, as signals may follow at once. */
	block->beacon = map_shared(fd, BEACON_BYTES, PROT_READ | PROT_EXEC);
	if (!block->beacon) {
		r = -errno;
		block->header = NULL;
		munmap(memory, BLOCK_BYTES);
	}
	return r;
}

void block_update(const struct agent_settings *settings, const struct agent_runtime *runtimes)
{
	write_settings(process_block->header, settings, runtimes);
}

void block_announce(void)
{
	/* The kernel reports a page that becomes executable like a new mapping. Where that is
	 * forbidden (MemoryDenyWriteExecute=), the first page still marks the block. */
	char *page = (char *)process_block->beacon + PAGE_BYTES;

	RAW_SYSCALL(SYS_mprotect, page, PAGE_BYTES, PROT_READ);
	RAW_SYSCALL(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_EXEC);
}

bool block_exists_elsewhere(void)
{
	CLEANUP(fclosep) FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, " /memfd:" AGENT_MEMFD_NAME " "))
			return true;
	return false;
}
