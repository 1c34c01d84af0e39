/* system.h - what the agent needs from the machine, without going through libc. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "base/macros.h"

#define EXPORT __attribute__((visibility("default")))

/* No other model can be reached from a signal handler or from BPF. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define PAGE_BYTES ((size_t)4096)

/* The size of the kernel's signal masks, which differs from libc's sigset_t. */
#define KERNEL_SIGSET_BYTES sizeof(uint64_t)

/* Returns a negative errno. Unlike libc's wrappers it leaves errno alone, is no cancellation
 * point, and cannot be interposed. Arguments that are left out are 0. */
#define RAW_SYSCALL(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
	raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
	                 : "=a"(result)
	                 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
	                 : "rcx", "r11", "memory");
	return result;
}

/* The thread's fsbase: the psABI has its first word point at itself. */
static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* Faults the page in, with an error where a load would get a signal. rt_sigprocmask copies in the
 * new mask before it looks at `how` (kernel/signal.c), so with an invalid `how` it only tests an
 * address. It is also a call that every sandbox allows. */
static inline bool page_is_readable(uintptr_t address)
{
	return RAW_SYSCALL(SYS_rt_sigprocmask, -1, address, NULL, KERNEL_SIGSET_BYTES) == -EINVAL;
}

/* Whether a child would be born in another PID namespace. The first there is its init, and with
 * that one's end the program could never fork again. */
bool system_children_change_namespace(void);

/* Reads the start of a small file as a string, which is empty on failure. */
void system_read_text(const char *path, char *text, size_t size);

/* What follows the first occurrence of key in text; "" if there is none. */
const char *system_text_after(const char *text, const char *key);

/* Prints one line on stderr. */
void system_warn(const char *format, ...) PRINTF_LIKE(1, 2);
