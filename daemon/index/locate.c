/* locate.c - opens the file behind a mapping, and its separate debug file. */
#include "daemon/index/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/workers/proc_files.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

long file_system_type(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) < 0 ? 0 : fs.f_type;
}

/* On btrfs and overlayfs, stat gives other numbers than a mapping shows. So map the file too. */
static bool maps_as(int fd, const struct mapped_file_id *id)
{
	CLEANUP(maps_reader_close) struct maps_reader reader = { 0 };
	const struct scanned_mapping *m = &reader.mapping;
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	bool same = false;

	if (page == MAP_FAILED)
		return false;
	if (maps_reader_open(&reader, getpid()) >= 0)
		while (maps_reader_next(&reader) && m->start <= (uintptr_t)page)
			same = m->device == id->device && m->inode == id->inode;
	munmap(page, 1);
	return same;
}

static bool has_other_generation(int fd, uint64_t expected)
{
	long type = file_system_type(fd);
	uint64_t generation = 0;

	return expected != 0 && (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC) &&
	       ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 && generation != expected;
}

static bool is_the_file(int fd, const struct mapped_file_id *id)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || has_other_generation(fd, id->inode_generation))
		return false;
	if ((st.st_dev == id->device && st.st_ino == id->inode) || maps_as(fd, id))
		return true;
	/* From Linux 6.8 /proc shows the overlay's device, while perf records may still name the
	 * layer's. The inode number shows through, with the layer in its high bits under xino. */
	return file_system_type(fd) == OVERLAYFS_SUPER_MAGIC &&
	       (uint32_t)st.st_ino == (uint32_t)id->inode;
}

/* Takes over path_fd, which may be an error. */
static int open_if_same(int path_fd, const struct mapped_file_id *id)
{
	CLEANUP(closep) int owned = path_fd;
	if (owned < 0)
		return -ENOENT;

	CLEANUP(closep) int fd = reopen_regular(owned, O_RDONLY);
	if (fd < 0)
		return fd == -EBADFD ? -ENOEXEC : fd;
	return is_the_file(fd, id) ? MOVE_FD(fd) : -ENOENT;
}

static int open_through_mapping(pid_t tid, const struct mapped_file_id *id,
                                const struct mapping_site *site)
{
	int fd = open_if_same(proc_open_mapping(tid, site->start, site->end), id);

	if (fd != -ENOENT)
		return fd;
	return open_if_same(proc_find_mapping(tid, site->start, site->end, id->inode), id);
}

/* Tries the mapping in this thread, then the path under its root. */
static int locate_through(pid_t tid, bool scan_maps, const struct mapped_file_id *id,
                          const struct mapping_site *site, struct located_file *ret)
{
	CLEANUP(closep) int root = proc_open(tid, "root", DIRECTORY_FLAGS);
	int fd = scan_maps ? open_through_mapping(tid, id, site)
	                   : open_if_same(proc_open_mapping(tid, site->start, site->end), id);
	bool still_mapped = fd >= 0;

	if (fd < 0 && fd != -ENOEXEC && root >= 0) {
		int by_path = open_if_same(open_in_root(root, id->path), id);

		fd = by_path >= 0 ? by_path : fd;
	}
	if (fd < 0)
		return fd;
	*ret = (struct located_file){ fd, MOVE_FD(root), still_mapped };
	return 0;
}

int locate_mapped_file(const struct mapped_file_id *id, const struct mapping_site *site,
                       struct located_file *ret)
{
	pid_t tid = proc_live_thread(site->pid);
	int r = tid > 0 ? locate_through(tid, true, id, site, ret) : -ENOENT;

	/* A parent may have the very mapping, if the process only forked from it. */
	for (size_t i = 0; r == -ENOENT && i < ARRAY_SIZE(site->ancestors); i++) {
		tid = site->ancestors[i] > 0 ? proc_live_thread(site->ancestors[i]) : 0;
		if (tid > 0)
			r = locate_through(tid, false, id, site, ret);
	}
	return r == -ENOENT ? locate_through(getpid(), false, id, site, ret) : r;
}

void located_file_close(struct located_file *file)
{
	closep(&file->fd);
	closep(&file->root);
}

/* Only whoever could change the binary may supply its names, and root's secrets stay secret. */
static bool may_name(const struct file_stamp *debug, const struct file_stamp *binary)
{
	if (debug->device == binary->device && debug->inode == binary->inode)
		return false;
	if (debug->mode & S_IWOTH)
		return false;
	return debug->owner == binary->owner || (debug->owner == 0 && (debug->mode & S_IROTH));
}

PRINTF_LIKE(3, 4)
static int open_candidate(int root, const struct file_stamp *binary, const char *format, ...)
{
	char path[PATH_MAX];
	struct file_stamp stamp;
	va_list args;

	va_start(args, format);
	int len = vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	CLEANUP(closep) int path_fd = len < (int)sizeof(path) ? open_in_root(root, path) : -1;
	if (path_fd < 0 || file_stamp_read(path_fd, &stamp) < 0 || !may_name(&stamp, binary))
		return -ENOENT;
	return reopen_regular(path_fd, O_RDONLY);
}

/* The places and their order are gdb's. */
static int search_root(int root, const struct debug_search *search)
{
	static const struct {
		const char *before, *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_ROOT, "" } };
	const struct debug_reference *reference = search->reference;
	const char *slash = strrchr(search->binary_path, '/');
	int fd = -ENOENT;

	if (strlen(reference->build_id) > 2)
		fd = open_candidate(root, search->binary, DEBUG_ROOT "/.build-id/%.2s/%s.debug",
		                    reference->build_id, reference->build_id + 2);
	for (size_t i = 0; fd < 0 && slash && *reference->link_name && i < ARRAY_SIZE(places); i++)
		fd = open_candidate(root, search->binary, "%s%.*s%s/%s", places[i].before,
		                    (int)(slash - search->binary_path), search->binary_path,
		                    places[i].after, reference->link_name);
	return fd;
}

int locate_debug_file(const struct debug_search *search, bool *ret_private)
{
	CLEANUP(closep) int our_root = open("/", DIRECTORY_FLAGS);
	int fd = search_root(our_root, search);

	*ret_private = false;
	if (fd < 0 && search->root >= 0) {
		fd = search_root(search->root, search);
		*ret_private = fd >= 0;
	}
	return fd < 0 ? -ENOENT : fd;
}
