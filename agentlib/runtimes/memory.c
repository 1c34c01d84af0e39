/* memory.c - finds out how this process may read memory that other threads can unmap. */
#include "agentlib/runtimes/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "agentlib/system.h"

static bool kernel_copies(void)
{
	char from = 1, to = 0;
	struct iovec source = { &from, 1 }, destination = { &to, 1 };
	long self = RAW_SYSCALL(SYS_gettid);

	return RAW_SYSCALL(SYS_process_vm_readv, self, &destination, 1, &source, 1) == 1 &&
	       to == from;
}

/* A seccomp filter may answer the call by killing, so a child tries it. With no exit signal, the
 * child is invisible to the program's SIGCHLD handler and to its wait(). */
static bool kernel_copies_in_child(void)
{
	long child = system_children_change_namespace() ? -1 : RAW_SYSCALL(SYS_clone);
	int status = -1;

	if (child == 0) {
		RAW_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 0);
		RAW_SYSCALL(SYS_exit, !kernel_copies());
	}
	while (child > 0 && RAW_SYSCALL(SYS_wait4, child, &status, __WALL) == -EINTR)
		continue;
	return status == 0;
}

void memory_prepare_foreign(struct foreign_memory *foreign)
{
	foreign->single_threaded = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
	foreign->may_copy = RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) > 0 ? kernel_copies_in_child()
	                                                               : kernel_copies();
}
