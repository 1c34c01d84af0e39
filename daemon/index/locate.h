/* locate.h - opens the file behind a mapping, and its separate debug file. For workers only. */
#pragma once

#include <stdbool.h>

#include "daemon/index/binaries.h"
#include "daemon/index/file_stamp.h"
#include "daemon/indexer/indexer.h"

struct located_file {
	int fd;
	int root;          /* That of the process or, once it is gone, the nearest that serves. */
	bool still_mapped; /* Rather than found by its path. */
};

/* -ENOENT if the file is gone, -ENOEXEC if it is not a regular one. */
int locate_mapped_file(const struct mapped_file_id *id, const struct mapping_site *site,
                       struct located_file *ret);
void located_file_close(struct located_file *file);

struct debug_search {
	const struct debug_reference *reference;
	const struct file_stamp *binary;
	const char *binary_path;
	int root;
};

/* Returns a descriptor, or -ENOENT. ret_private tells whether it came from a root other than
 * profd's, so that it must not name the code of processes elsewhere. */
int locate_debug_file(const struct debug_search *search, bool *ret_private);

/* The f_type of fd's file system, or 0. */
long file_system_type(int fd);
