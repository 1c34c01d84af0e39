/* seccomp.c - notices when the program installs a seccomp filter. */
#include "agentlib/seccomp.h"

#include <errno.h>
#include <stdatomic.h>

#include "agentlib/next.h"
#include "agentlib/system.h"

/* From linux/prctl.h and linux/seccomp.h. sys/prctl.h is left out, as its prototype is variadic. */
enum {
	SET_SECCOMP = 22,
	MODE_STRICT = 1,
	OPERATION_STRICT = 0,
	OPERATION_FILTER = 1,
};

int prctl(int option, long a, long b, long c, long d);

static atomic_bool confined;

bool seccomp_is_confined(void)
{
	return confined;
}

uint32_t seccomp_count_filters(void)
{
	char status[8192];

	system_read_text("/proc/thread-self/status", status, sizeof(status));
	return (uint32_t)strtoul(system_text_after(status, "\nSeccomp_filters:"), NULL, 10);
}

/* libseccomp probes for features with calls that cannot succeed; those do not count. */
static bool installs_filter(long number, long a, long b, long c)
{
	if (number == SYS_prctl)
		return (int)a == SET_SECCOMP && (b == MODE_STRICT || c != 0);
	if (number == SYS_seccomp)
		return (int)a == OPERATION_FILTER ? c != 0 : (int)a == OPERATION_STRICT && !(int)b;
	return false;
}

static long call_without_libc(long number, long a, long b, long c, long d, long e, long f)
{
	long r = raw_syscall(number, a, b, c, d, e, f);

	if (r >= 0 || r < -4095)
		return r;
	errno = (int)-r;
	return -1;
}

/* Allocators make both of these calls while they start, when dlsym would re-enter them. */

EXPORT int prctl(int option, long a, long b, long c, long d)
{
	__typeof__(&prctl) next = next_if_resolved(NEXT_prctl);

	if (installs_filter(SYS_prctl, option, a, b))
		confined = true;
	return next ? next(option, a, b, c, d)
	            : (int)call_without_libc(SYS_prctl, option, a, b, c, d, 0);
}

/* The psABI passes variadic integers like named ones. Naming them lets the call be a jump, which
 * a caller that clones onto a new stack relies on. */
long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	__typeof__(&wrap_syscall) next = next_if_resolved(NEXT_syscall);

	if (installs_filter(number, a, b, c))
		confined = true;
	if (!next)
		return call_without_libc(number, a, b, c, d, e, f);
	return next(number, a, b, c, d, e, f);
}
