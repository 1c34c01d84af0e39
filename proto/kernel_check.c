/* kernel_check.c - decides whether profd can run safely on a kernel. */
#include "proto/kernel_check.h"

#include <errno.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/log.h"

#define LEVEL(major, minor, patch) ((major)*1000000UL + (minor)*1000UL + (patch))

/* Reads up to three numbers with dots between them. */
static unsigned long parse_level(const char *text)
{
	unsigned long parts[3] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		char *end;
		unsigned long number = strtoul(text, &end, 10);

		parts[i] = MIN(number, 999);
		if (*end != '.')
			break;
		text = end + 1;
	}
	return LEVEL(parts[0], parts[1], parts[2]);
}

/* Debian's release says 6.1.0 whatever the patch level, which follows "Debian" in the version. */
static unsigned long real_level(const char *release, const char *version)
{
	static const char marker[] = "Debian ";
	const char *debian = strstr(version, marker);
	unsigned long level = parse_level(release);
	unsigned long packaged = debian ? parse_level(debian + strlen(marker)) : 0;

	return packaged / 1000 == level / 1000 ? packaged : level;
}

enum kernel_verdict kernel_judge(const char *release, const char *version, bool has_btf)
{
	unsigned long level = real_level(release, version);

	if (level < LEVEL(6, 1, 0))
		return KERNEL_TOO_OLD;
	if (!has_btf)
		return KERNEL_WITHOUT_BTF;
	/* No probe could find this fault without setting it off, so versions are compared. */
	if (level < LEVEL(6, 1, 36) || (level >= LEVEL(6, 2, 0) && level < LEVEL(6, 3, 10)))
		return KERNEL_MAY_FREEZE;
	return KERNEL_FIT;
}

enum kernel_verdict kernel_judge_running(void)
{
	struct utsname name = { 0 };

	uname(&name);
	return kernel_judge(name.release, name.version,
	                    access("/sys/kernel/btf/vmlinux", F_OK) == 0);
}

const char *kernel_verdict_advice(enum kernel_verdict verdict)
{
	switch (verdict) {
	case KERNEL_TOO_OLD:
		return "This kernel is too old. Upgrade to Linux 6.1.36 or later.";
	case KERNEL_MAY_FREEZE:
		return "This kernel can freeze when BPF reads user memory from a perf interrupt. "
		       "Upgrade to Linux 6.1.36, 6.3.10 or later. If your vendor has applied the "
		       "fix, set allow_unsafe_kernel in profd.json.";
	case KERNEL_WITHOUT_BTF:
		return "/sys/kernel/btf/vmlinux is missing. Mount /sys, or boot a kernel built "
		       "with "
		       "CONFIG_DEBUG_INFO_BTF=y.";
	default:
		return "This kernel is fit.";
	}
}

int kernel_check(void)
{
	enum kernel_verdict verdict = kernel_judge_running();

	if (verdict == KERNEL_FIT)
		return 0;
	return log_failure(-EOPNOTSUPP, "Cannot sample. %s", kernel_verdict_advice(verdict));
}
