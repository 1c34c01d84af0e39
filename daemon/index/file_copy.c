/* file_copy.c - takes a private copy of a user's file, and its SHA-256. */
#include "daemon/index/file_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <gcrypt.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/macros.h"
#include "base/text.h"

#define CHUNK_BYTES (256 << 10)
#define MAX_IN_MEMORY_BYTES (32 << 20)

DEFINE_CLEANUP(gcry_md_hd_t, gcry_md_close)

/* The kernel can page a file on disk out, but not a memfd on a machine without swap. */
static int open_scratch(int directory, uint64_t size)
{
	struct statvfs fs;
	int fd = -1;

	if (size > MAX_IN_MEMORY_BYTES && fstatvfs(directory, &fs) == 0 &&
	    fs.f_bavail * fs.f_frsize > 4 * size)
		fd = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0)
		fd = memfd_create("profd-copy", MFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static bool all_zero(const uint8_t *bytes, size_t len)
{
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0;
}

/* Holes stay holes, so that a sparse file costs us no more room than it cost its owner. */
static int copy_and_hash(int from, int to, uint64_t size, gcry_md_hd_t digest)
{
	CLEANUP(freep) uint8_t *chunk = malloc(CHUNK_BYTES);
	int r = chunk ? 0 : -ENOMEM;

	for (uint64_t done = 0; r >= 0 && done < size;) {
		ssize_t n = pread(from, chunk, MIN(size - done, CHUNK_BYTES), (off_t)done);

		if (n <= 0)
			return n < 0 ? -errno : -ESTALE;
		gcry_md_write(digest, chunk, (size_t)n);
		if (all_zero(chunk, (size_t)n))
			lseek(to, n, SEEK_CUR);
		else
			r = write_all(to, chunk, (size_t)n);
		done += (uint64_t)n;
	}
	return r >= 0 && ftruncate(to, (off_t)size) < 0 ? -errno : r;
}

int file_copy_take(int fd, const struct file_stamp *stamp, int scratch_dir, struct file_copy *ret)
{
	CLEANUP(gcry_md_closep) gcry_md_hd_t digest = NULL;
	struct file_stamp after;

	if (stamp->size > FILE_COPY_MAX_BYTES)
		return -EFBIG;
	if (!gcry_check_version(NULL) || gcry_md_open(&digest, GCRY_MD_SHA256, 0) != 0)
		return -ENOMEM;

	CLEANUP(closep) int copy = open_scratch(scratch_dir, stamp->size);
	int r = copy < 0 ? copy : copy_and_hash(fd, copy, stamp->size, digest);
	if (r >= 0)
		r = file_stamp_read(fd, &after);
	if (r < 0)
		return r;
	/* ctime alone also moves when the file is renamed or deleted, which does no harm here. */
	if (after.size != stamp->size || after.mtime_ns != stamp->mtime_ns)
		return -ESTALE;

	text_hex(gcry_md_read(digest, GCRY_MD_SHA256), CONTENT_HASH_TEXT_BYTES / 2, ret->hash);
	ret->size = stamp->size;
	ret->fd = MOVE_FD(copy);
	return 0;
}

void file_copy_close(struct file_copy *copy)
{
	closep(&copy->fd);
	*copy = (struct file_copy){ .fd = -1 };
}
