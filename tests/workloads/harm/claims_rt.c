/* claims_rt.c - a preload under which the kernel seems to be built with PREEMPT_RT. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int result = (int)syscall(SYS_uname, name);

	snprintf(name->version, sizeof(name->version), "#1 SMP PREEMPT_RT Debian 6.1.140-1");
	return result;
}
