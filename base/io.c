/* io.c - whole reads and writes on blocking descriptors. */
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define READ_BYTES 4096

int write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, len - done));
		if (n < 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}

int read_all(int fd, size_t max_bytes, struct buffer *out)
{
	for (size_t total = 0; total <= max_bytes;) {
		size_t wanted = MAX(MIN(total, max_bytes - total), READ_BYTES);
		uint8_t *room = buffer_reserve(out, wanted);
		if (!room)
			return -ENOMEM;

		ssize_t n = TEMP_FAILURE_RETRY(read(fd, room, wanted));
		if (n < 0)
			return -errno;
		if (n == 0) {
			*room = '\0';
			return 0;
		}
		out->len += (size_t)n;
		total += (size_t)n;
	}
	return -EFBIG;
}

int read_file_at(int dir_fd, const char *path, size_t max_bytes, struct buffer *out)
{
	CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return -errno;
	return read_all(fd, max_bytes, out);
}

int make_parent_directories(const char *path)
{
	for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		CLEANUP(freep) char *parent = strndup(path, (size_t)(slash - path));

		if (!parent || (mkdir(parent, 0755) < 0 && errno != EEXIST))
			return -errno;
	}
	return 0;
}
