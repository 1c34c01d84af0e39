/* backtrace_sigsafe.c - the agent's own walk of the native stack. */
#include "agentlib/backtrace.h"

#include <ucontext.h>

void backtrace_prepare(void)
{
}

size_t backtrace_walk(const void *ucontext, uintptr_t *pcs, size_t max, bool *ret_whole)
{
	*ret_whole = false;
	if (max == 0)
		return 0;
	pcs[0] = (uintptr_t)((const ucontext_t *)ucontext)->uc_mcontext.gregs[REG_RIP];
	return 1;
}

size_t backtrace_default(void *ucontext, uintptr_t *pcs, size_t max)
{
	bool whole;

	return backtrace_walk(ucontext, pcs, max, &whole);
}
