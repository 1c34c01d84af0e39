/* waits.h - times each wait of the selected threads, and decides which to record.
 *
 * A wait's length is known only when it ends, while another thread's memory is still current. For
 * a wait inside a system call, the user stack is the same when the call returns, so it is walked
 * then. Any other wait has its stack sent ahead, when it begins, for the daemon to keep. */
#pragma once

#include "bpf/sample.h"

#define WAIT_KERNEL_FRAMES 32
#define TASK_DEAD 0x80
#define ERROR_NO_SYSCALL (-38) /* -ENOSYS, which ax holds until a system call has its result. */

/* In each interval, at most this many of a thread's waits have their stacks sent ahead. */
#define STACKS_AHEAD_PER_INTERVAL 4

struct thread_waits {
	__u64 since_ns; /* Its target's: an entry from an earlier selection is out of date. */
	__u64 out_ns;   /* When it left its CPU or was last swept; 0 while it runs. */
	__u64 wake_ns;  /* When it became runnable; 0 while it is blocked. */
	__u64 blocked_credit_ns;
	__u64 runnable_credit_ns;
	__u64 window_ns;
	__u32 stacks_in_window;
	__u32 has_stack; /* This wait will get one, or has had it sent ahead. */
	__u32 in_syscall;

	/* A wait that has ended and needs its user stack; end_ns is 0 without one. */
	struct wait_times pending;
	__s64 kernel_bytes;
	__u64 kernel_frames[WAIT_KERNEL_FRAMES];
};

/* Allocated ahead: the scheduler's locks are held where they are written. */
DEFINE_MAP(wait_targets, BPF_MAP_TYPE_HASH, __u32, struct wait_target, 1, 0);
DEFINE_MAP(thread_waits, BPF_MAP_TYPE_HASH, __u32, struct thread_waits, 1, 0);

static __always_inline const struct wait_target *target_of(struct task_struct *task)
{
	__u32 pid = number_in_namespace(task->group_leader);

	return pid ? bpf_map_lookup_elem(&wait_targets, &pid) : NULL;
}

static __always_inline struct sampler_counters *own_counters(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&counters, &cpu);
}

/* A thread that is not yet known has been waiting since it was selected, or since it was made. */
static __always_inline struct thread_waits *waits_of(struct task_struct *task,
                                                     const struct wait_target *target)
{
	static const struct thread_waits blank;
	__u32 tid = (__u32)task->pid;
	struct thread_waits *t = bpf_map_lookup_elem(&thread_waits, &tid);

	if (t && t->since_ns >= target->since_ns)
		return t;

	bpf_map_update_elem(&thread_waits, &tid, &blank, BPF_ANY);
	t = bpf_map_lookup_elem(&thread_waits, &tid);
	if (!t) {
		struct sampler_counters *count = own_counters();

		if (count)
			count->untracked_waits++;
		return NULL;
	}
	t->since_ns = target->since_ns;
	t->out_ns = task->start_time > target->since_ns ? task->start_time : target->since_ns;
	t->wake_ns = task->__state == 0 ? t->out_ns : 0;
	t->in_syscall = t->has_stack = true;
	/* Starting at a random point makes even a thread's first short wait count without bias. */
	t->blocked_credit_ns = target->period_ns / 256 * (bpf_get_prandom_u32() & 255);
	t->runnable_credit_ns = target->period_ns / 256 * (bpf_get_prandom_u32() & 255);
	return t;
}

/* A long wait is recorded as it was. Short ones add up, and the one that completes an interval
 * is recorded for them all. So that no time is lost, those without a stack add up too. */
static __always_inline __u64 weigh(__u64 *credit_ns, __u64 ns, __u64 period_ns, bool has_stack)
{
	if (ns >= period_ns && has_stack)
		return ns;
	*credit_ns += ns;
	if (!has_stack || ns == 0)
		return 0;

	__u64 weight_ns = *credit_ns - *credit_ns % period_ns;
	*credit_ns -= weight_ns;
	return weight_ns;
}

/* Describes the wait from begin_ns until now. False if it is not to be recorded. */
static __always_inline bool measure_wait(struct thread_waits *t, const struct wait_target *target,
                                         __u64 begin_ns, __u64 now_ns, bool has_stack,
                                         struct wait_times *ret)
{
	__u64 wake_ns = t->wake_ns ? t->wake_ns : now_ns;

	if (begin_ns < target->since_ns)
		begin_ns = target->since_ns;
	if (wake_ns < begin_ns)
		wake_ns = begin_ns;
	if (now_ns < wake_ns)
		now_ns = wake_ns;

	ret->begin_ns = begin_ns;
	ret->wake_ns = wake_ns;
	ret->end_ns = now_ns;
	ret->blocked_weight_ns =
		weigh(&t->blocked_credit_ns, wake_ns - begin_ns, target->period_ns, has_stack);
	ret->runnable_weight_ns =
		weigh(&t->runnable_credit_ns, now_ns - wake_ns, target->period_ns, has_stack);
	return ret->blocked_weight_ns || ret->runnable_weight_ns;
}

static __always_inline bool may_send_stack_ahead(struct thread_waits *t, __u64 now_ns,
                                                 __u64 period_ns)
{
	if (now_ns - t->window_ns > period_ns) {
		t->window_ns = now_ns;
		t->stacks_in_window = 0;
	}
	return t->stacks_in_window++ < STACKS_AHEAD_PER_INTERVAL;
}

static __always_inline bool is_in_syscall(struct task_struct *task)
{
	const struct saved_registers *regs = (void *)bpf_task_pt_regs(task);
	__s64 number = -1, result = 0;

	OPAQUE(regs);
	bpf_probe_read_kernel(&number, sizeof(number),
	                      (void *)((__u64)regs + offsetof(struct saved_registers, orig_ax)));
	bpf_probe_read_kernel(&result, sizeof(result),
	                      (void *)((__u64)regs + offsetof(struct saved_registers, ax)));
	return number >= 0 && result == ERROR_NO_SYSCALL;
}
