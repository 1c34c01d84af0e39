/* finish.h - completes a sample's user stack from its snapshot. */
#pragma once

#include "daemon/pipeline/sample.h"

struct rule_pager;

/* Fills stack, pages in the rules that BPF lacked, and resolves each frame's mapping. Returns 0,
 * or -EINPROGRESS while an index is being made; if it may not wait, the stack is cut there. */
int finish_stack(const struct sample *sample, struct rule_pager *pager, bool may_wait,
                 struct user_stack *stack);
