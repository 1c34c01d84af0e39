/* io.h - whole reads and writes on blocking descriptors. Each returns 0 or a negative errno. */
#pragma once

#include <stddef.h>

#include "base/buffer.h"

int write_all(int fd, const void *data, size_t len);

/* Appends all that fd yields to out, and leaves a NUL after it that len does not count.
 * -EFBIG if there is more than max_bytes. */
int read_all(int fd, size_t max_bytes, struct buffer *out);

/* The same for a path, which is relative to dir_fd (or AT_FDCWD). */
int read_file_at(int dir_fd, const char *path, size_t max_bytes, struct buffer *out);

/* Makes each missing directory above path, with mode 0755. */
int make_parent_directories(const char *path);
