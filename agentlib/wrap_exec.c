/* wrap_exec.c - keeps our pending signal from following the program into an exec.
 *
 * A handler of the program's can run first, with ours pending and masked. If it execs, the new
 * image inherits the signal without the handler, and dies when it unblocks it. */
#include <errno.h>
#include <stdarg.h>
#include <time.h>

#include "agentlib/handler.h"
#include "agentlib/next.h"
#include "agentlib/seccomp.h"
#include "agentlib/signals.h"
#include "agentlib/system.h"

static void drain_signal(int signal)
{
	const uint64_t bit = AGENT_SIGNAL_BIT(signal);
	const struct timespec no_wait = { 0 };
	siginfo_t info = { 0 };

	/* Ours is sent only to an empty queue of the thread's, so it comes out first. */
	if (RAW_SYSCALL(SYS_rt_sigtimedwait, &bit, &info, &no_wait, KERNEL_SIGSET_BYTES) < 0 ||
	    handler_signal_is_ours(&info))
		return;
	RAW_SYSCALL(SYS_rt_tgsigqueueinfo, RAW_SYSCALL(SYS_getpid), RAW_SYSCALL(SYS_gettid), signal,
	            &info);
}

void signals_drain_pending(void)
{
	uint64_t pending = 0;

	if (!signals_taken() || seccomp_is_confined())
		return;
	RAW_SYSCALL(SYS_rt_sigpending, &pending, KERNEL_SIGSET_BYTES);
	for (pending &= signals_taken(); pending; pending &= pending - 1)
		drain_signal(__builtin_ctzll(pending) + 1);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	signals_drain_pending();
	return NEXT(execve)(path, argv, envp);
}

EXPORT int execv(const char *path, char *const argv[])
{
	signals_drain_pending();
	return NEXT(execv)(path, argv);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	signals_drain_pending();
	return NEXT(execvp)(file, argv);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	signals_drain_pending();
	return NEXT(execvpe)(file, argv, envp);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	signals_drain_pending();
	return NEXT(fexecve)(fd, argv, envp);
}

/* musl, and glibc before 2.34, lack it. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags);

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
	signals_drain_pending();
	if (NEXT(execveat))
		return NEXT(execveat)(fd, path, argv, envp, flags);
	errno = (int)-RAW_SYSCALL(SYS_execveat, fd, path, argv, envp, flags);
	return -1;
}

enum list_form {
	FORM_EXECL,
	FORM_EXECLP,
	FORM_EXECLE,
};

static size_t count_arguments(const char *first, va_list *args)
{
	size_t count = 0;
	va_list copy;

	va_copy(copy, *args);
	for (const char *arg = first; arg; arg = va_arg(copy, const char *))
		count++;
	va_end(copy);
	return count;
}

static int exec_list(enum list_form form, const char *path, const char *first, va_list *args)
{
	size_t count = count_arguments(first, args);
	/* No larger than what the caller has just put on the stack; malloc is not safe here. */
	char **argv = __builtin_alloca((count + 1) * sizeof(*argv));

	argv[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(*args, char *);

	if (form == FORM_EXECLE)
		return execve(path, argv, va_arg(*args, char *const *));
	return form == FORM_EXECLP ? execvp(path, argv) : execv(path, argv);
}

#define DEFINE_LIST_WRAPPER(name, program, form)                                                   \
	EXPORT int name(const char *(program), const char *arg, ...)                               \
	{                                                                                          \
		va_list args;                                                                      \
		va_start(args, arg);                                                               \
		int r = exec_list(form, program, arg, &args);                                      \
		va_end(args);                                                                      \
		return r;                                                                          \
	}

DEFINE_LIST_WRAPPER(execl, path, FORM_EXECL)
DEFINE_LIST_WRAPPER(execlp, file, FORM_EXECLP)
DEFINE_LIST_WRAPPER(execle, path, FORM_EXECLE)
