/* threads.c - gives each thread an alternate signal stack, and takes it back when it exits. */
#include "agentlib/threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "agentlib/next.h"
#include "agentlib/profd.h"
#include "agentlib/seccomp.h"

#define GUARD_BYTES PAGE_BYTES

/* Lies at the top of the new thread's alternate stack until that is installed. */
struct thread_start {
	void *(*function)(void *);
	void *argument;
};

THREAD_LOCAL char *thread_stack;

static atomic_bool enabled;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key;

static void unmap_stack(char *stack)
{
	RAW_SYSCALL(SYS_munmap, stack - GUARD_BYTES, GUARD_BYTES + THREAD_STACK_BYTES);
}

static char *map_stack(void)
{
	long base = RAW_SYSCALL(SYS_mmap, NULL, GUARD_BYTES + THREAD_STACK_BYTES, PROT_NONE,
	                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	if (base < 0)
		return NULL;

	char *stack = (char *)base + GUARD_BYTES;
	if (RAW_SYSCALL(SYS_mprotect, stack, THREAD_STACK_BYTES, PROT_READ | PROT_WRITE) < 0) {
		unmap_stack(stack);
		return NULL;
	}
	return stack;
}

static stack_t installed_stack(void)
{
	stack_t current = { 0 };

	RAW_SYSCALL(SYS_sigaltstack, NULL, &current);
	return current;
}

static void release_stack(void *stack)
{
	const stack_t none = { .ss_flags = SS_DISABLE };

	if (seccomp_is_confined())
		return;
	if (installed_stack().ss_sp == stack && RAW_SYSCALL(SYS_sigaltstack, &none, NULL) < 0)
		return;
	thread_stack = NULL;
	unmap_stack(stack);
}

static void create_exit_key(void)
{
	have_exit_key = pthread_key_create(&exit_key, release_stack) == 0;
}

static bool prepare_exit_key(void)
{
	pthread_once(&exit_key_once, create_exit_key);
	return have_exit_key;
}

static int adopt_stack(char *stack)
{
	const stack_t ours = { .ss_sp = stack, .ss_size = THREAD_STACK_BYTES };

	if (pthread_setspecific(exit_key, stack) != 0) {
		unmap_stack(stack);
		return PROFD_ERRMEM;
	}
	thread_stack = stack;
	if (installed_stack().ss_flags & SS_DISABLE)
		RAW_SYSCALL(SYS_sigaltstack, &ours, NULL);
	return PROFD_SUCCESS;
}

EXPORT int profd_thread_prepare(void)
{
	if (thread_stack)
		return PROFD_SUCCESS;
	if (seccomp_is_confined())
		return PROFD_ERRUSE;

	char *stack = prepare_exit_key() ? map_stack() : NULL;
	return stack ? adopt_stack(stack) : PROFD_ERRMEM;
}

void threads_enable(void)
{
	enabled = prepare_exit_key();
}

static struct thread_start *start_of(char *stack)
{
	return (struct thread_start *)(stack + THREAD_STACK_BYTES) - 1;
}

static void *start_thread(void *stack)
{
	void *(*function)(void *) = start_of(stack)->function;
	void *argument = start_of(stack)->argument;

	if (!seccomp_is_confined())
		adopt_stack(stack);
	return function(argument); /* A tail call, so that stacks look as they do without us. */
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
                          void *(*start_routine)(void *), void *arg)
{
	char *stack = enabled && !seccomp_is_confined() ? map_stack() : NULL;

	if (stack) {
		*start_of(stack) = (struct thread_start){ start_routine, arg };

		int r = NEXT(pthread_create)(thread, attr, start_thread, stack);
		if (r == 0)
			return 0;
		unmap_stack(stack);
		if (r != EAGAIN) /* Else our stack may have taken the room that the thread needs. */
			return r;
	}
	return NEXT(pthread_create)(thread, attr, start_routine, arg);
}
