/* memory.c - finds out how this process may read memory that other threads can unmap. */
#include "agentlib/runtimes/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static bool kernel_copies(void)
{
	char from = 1, to = 0;
	struct iovec source = { &from, 1 }, destination = { &to, 1 };

	return syscall(SYS_process_vm_readv, syscall(SYS_gettid), &destination, 1L, &source, 1L,
	               0L) == 1;
}

/* A seccomp filter may answer the call by killing, so a child tries it. With no exit signal, the
 * child is invisible to the program's SIGCHLD handler and to its wait(). */
static bool kernel_copies_in_child(void)
{
	long child = syscall(SYS_clone, 0L, NULL, NULL, NULL, 0L);
	int status = -1;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0L);
		_exit(kernel_copies() ? 0 : 1);
	}
	while (child > 0 && waitpid((pid_t)child, &status, __WALL) < 0 && errno == EINTR)
		continue;
	return status == 0;
}

void memory_prepare_foreign(struct foreign_memory *foreign)
{
	foreign->single_threaded = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
	foreign->may_copy = prctl(PR_GET_SECCOMP) > 0 ? kernel_copies_in_child() : kernel_copies();
}
