/* signal.h - signals an agent's thread, but only when that cannot harm it.
 *
 * docs/protocol.md says what goes wrong without each rule. */
#pragma once

#include "bpf/agent.h"

#define SECCOMP_MODE_STRICT 1
#define ERROR_INTERRUPTED (-4)     /* -EINTR */
#define ERROR_RESTART_FIRST (-516) /* -ERESTART_RESTARTBLOCK */
#define ERROR_RESTART_LAST (-512)  /* -ERESTARTSYS */

/* A thread that a tick found inside a system call. Threads may share a slot: the loser's sample
 * then keeps its native stack alone. */
struct syscall_mark {
	__u32 kernel_tid;
	__u32 signal;
	__u64 sp;
};

#define SYSCALL_MARKS 1024
static struct syscall_mark syscall_marks[SYSCALL_MARKS];

static __always_inline struct syscall_mark *mark_slot(__u32 kernel_tid)
{
	return &syscall_marks[kernel_tid & (SYSCALL_MARKS - 1)];
}

static __always_inline bool
has_free_alternate_stack(struct task_struct *task, const struct agent_registration *agent, __u64 sp)
{
	__u64 size = task->sas_ss_size;

	return size > 0 && size >= agent->altstack_bytes && sp - task->sas_ss_sp > size;
}

static __always_inline bool seccomp_has_changed(struct task_struct *task,
                                                const struct agent_registration *agent)
{
	if (!bpf_core_field_exists(task->seccomp.filter_count))
		return false;
	return task->seccomp.mode == SECCOMP_MODE_STRICT ||
	       (__u32)task->seccomp.filter_count.counter != agent->seccomp_filters;
}

/* For a thread that is about to run user code with these ax and sp. */
static __always_inline enum agent_verdict judge_signal(struct task_struct *task,
                                                       const struct agent_registration *agent,
                                                       __u32 signal, __u64 ax, __u64 sp)
{
	if (preempt_rt)
		return AGENT_VERDICT_PREEMPT_RT;
	if (signal - 1 >= 64 || !handler_is_ours(task, agent, signal))
		return AGENT_VERDICT_HANDLER_REPLACED;

	__u64 bit = 1ULL << (signal - 1);
	if (task->blocked.sig[0] & bit)
		return AGENT_VERDICT_BLOCKED;
	if (task->pending.signal.sig[0] & bit)
		return AGENT_VERDICT_PENDING;
	if (!has_free_alternate_stack(task, agent, sp))
		return AGENT_VERDICT_NO_STACK;
	if (ax == SYSCALL_RESTART)
		return AGENT_VERDICT_RESTARTING;
	if (seccomp_has_changed(task, agent))
		return AGENT_VERDICT_SECCOMP;
	if (task->ptrace)
		return AGENT_VERDICT_TRACED;
	return AGENT_VERDICT_SENT;
}

static __always_inline enum agent_verdict signal_if_safe(struct task_struct *task,
                                                         const struct agent_registration *agent,
                                                         __u32 signal, __u64 ax, __u64 sp)
{
	enum agent_verdict verdict = judge_signal(task, agent, signal, ax, sp);

	if (verdict == AGENT_VERDICT_SENT && bpf_send_signal_thread(signal))
		return AGENT_VERDICT_SEND_FAILED;
	return verdict;
}

/* Sets the verdict of a tick, whose user registers are in the scratch. */
static __always_inline void signal_tick(struct scratch *s, struct task_struct *task,
                                        const struct agent_registration *agent, bool in_kernel)
{
	struct sample_record *sample = &s->sample;

	if (!(agent->flags & AGENT_WANTS_SIGNALS))
		return;
	if (!in_kernel) {
		sample->tick.verdict =
			signal_if_safe(task, agent, agent->signal, s->regs.ax, sample->tick.sp);
		return;
	}

	sample->tick.verdict = AGENT_VERDICT_IN_KERNEL;
	if (signal_at_syscall_exit && (__s64)s->regs.orig_ax >= 0 &&
	    s->regs.orig_ax != SYSCALL_RT_SIGRETURN) {
		*mark_slot((__u32)task->pid) =
			(struct syscall_mark){ (__u32)task->pid, agent->signal, sample->tick.sp };
		sample->flags |= SAMPLE_SIGNAL_AT_EXIT;
	}
}

/* A handler that runs after an interrupted call would turn its restart into EINTR, and one that
 * runs beside another signal would change which mask the call restores. */
static __always_inline enum agent_verdict signal_at_exit(struct task_struct *task,
                                                         const struct agent_registration *agent,
                                                         __u32 signal, __s64 result, __u64 sp)
{
	__u64 pending = task->pending.signal.sig[0] |
	                BPF_CORE_READ(task, signal, shared_pending.signal.sig[0]);

	if (result == ERROR_INTERRUPTED ||
	    (result >= ERROR_RESTART_FIRST && result <= ERROR_RESTART_LAST))
		return AGENT_VERDICT_RESTARTING;
	if (pending & ~task->blocked.sig[0])
		return AGENT_VERDICT_PENDING;
	return signal_if_safe(task, agent, signal, (__u64)result, sp);
}
