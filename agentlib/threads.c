/* threads.c - gives each thread an alternate signal stack, and takes it back when it exits. */
#include "agentlib/threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "agentlib/context.h"
#include "agentlib/next.h"
#include "agentlib/profd.h"
#include "agentlib/seccomp.h"

#define GUARD_BYTES PAGE_BYTES
#define WRITABLE_BYTES (THREAD_STACK_BYTES + sizeof(struct agent_stack_tag))

/* Each stack is two mappings, so all of them take at most an eighth of vm.max_map_count. */
#define MAPPINGS_FOR_EACH_STACK 16
#define DEFAULT_MAX_MAP_COUNT 65530

/* Added to the exit key's value once its destructor has asked for another round. */
#define SECOND_ROUND 1

/* Lies at the top of the new thread's alternate stack until that is installed. */
struct thread_start {
	void *(*function)(void *);
	void *argument;
};

THREAD_LOCAL char *thread_stack;

static atomic_bool enabled;
static _Atomic int64_t tag_otel_offset;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key;
static atomic_ulong stack_count;

static void unmap_stack(char *stack)
{
	RAW_SYSCALL(SYS_munmap, stack - GUARD_BYTES, GUARD_BYTES + WRITABLE_BYTES);
	stack_count--;
}

/* A program that runs out of mappings can neither start a thread nor allocate. */
static bool may_add_stack(void)
{
	static atomic_ulong max_map_count;
	char text[32];

	if (stack_count < DEFAULT_MAX_MAP_COUNT / MAPPINGS_FOR_EACH_STACK)
		return true;
	if (!max_map_count) {
		system_read_text("/proc/sys/vm/max_map_count", text, sizeof(text));
		max_map_count = MAX(strtoul(text, NULL, 10), 1);
	}
	return stack_count < max_map_count / MAPPINGS_FOR_EACH_STACK;
}

static char *map_stack(void)
{
	if (!may_add_stack())
		return NULL;

	long base = RAW_SYSCALL(SYS_mmap, NULL, GUARD_BYTES + WRITABLE_BYTES, PROT_NONE,
	                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	if (base < 0)
		return NULL;

	char *stack = (char *)base + GUARD_BYTES;

	stack_count++;
	if (RAW_SYSCALL(SYS_mprotect, stack, WRITABLE_BYTES, PROT_READ | PROT_WRITE) < 0) {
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

static void release_stack(void *value)
{
	const stack_t none = { .ss_flags = SS_DISABLE };
	char *stack = thread_stack;

	if (seccomp_is_confined())
		return;
	if (installed_stack().ss_sp == stack) {
		if (RAW_SYSCALL(SYS_sigaltstack, &none, NULL) < 0)
			return;
	} else if (value == stack && pthread_setspecific(exit_key, stack + SECOND_ROUND) == 0) {
		/* Whoever replaced our stack may put it back from a later destructor. */
		return;
	}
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
	*(struct agent_stack_tag *)(stack + THREAD_STACK_BYTES) =
		(struct agent_stack_tag){ AGENT_STACK_TAG_MAGIC, context_offset(),
		                          tag_otel_offset };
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

void threads_enable(int64_t otel_offset)
{
	tag_otel_offset = otel_offset;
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
