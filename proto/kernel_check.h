/* kernel_check.h - decides whether profd can run safely on a kernel. */
#pragma once

#include <stdbool.h>

enum kernel_verdict {
	KERNEL_FIT,
	KERNEL_TOO_OLD,
	KERNEL_MAY_FREEZE,
	KERNEL_WITHOUT_BTF,
};

/* release and version are what uname -r and uname -v print. */
enum kernel_verdict kernel_judge(const char *release, const char *version, bool has_btf);
enum kernel_verdict kernel_judge_running(void);

/* What is wrong and what to do about it. */
const char *kernel_verdict_advice(enum kernel_verdict verdict);

/* Returns 0 if profd may run here. Otherwise logs why not and returns -EOPNOTSUPP. */
int kernel_check(void);
