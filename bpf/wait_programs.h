/* wait_programs.h - the programs that follow waits. They are loaded only while someone asks. */
#pragma once

#include "bpf/wait_sample.h"

#define KERNEL_STACK_BYTES 32768 /* The largest that a task's can be. */

static __always_inline void leave_cpu(void *ctx, struct task_struct *task, bool is_blocked,
                                      __u64 now_ns, const struct wait_target *target)
{
	struct thread_waits *t = waits_of(task, target);

	if (!t)
		return;
	if (t->pending.end_ns)
		send_pending_wait(task, t, IN_SCHEDULER, 0);
	t->wake_ns = is_blocked ? 0 : now_ns;
	t->out_ns = now_ns;
	t->in_syscall = !has_user_stack(task) || is_in_syscall(task);
	t->has_stack = t->in_syscall || may_send_stack_ahead(t, now_ns, target->period_ns);
	if (t->has_stack && !t->in_syscall)
		send_own_stack(ctx, task, ROLE_STACK_AHEAD, &t->pending);
}

static __always_inline void enter_cpu(struct task_struct *task, __u64 now_ns,
                                      const struct wait_target *target)
{
	struct thread_waits *t = waits_of(task, target);
	/* Atomic, as a sweep may be claiming the same wait. */
	__u64 begin_ns = t ? __sync_lock_test_and_set(&t->out_ns, 0) : 0;

	if (!begin_ns)
		return;

	if (t->in_syscall) {
		if (measure_wait(t, target, begin_ns, now_ns, true, &t->pending))
			t->kernel_bytes = bpf_get_task_stack(task, t->kernel_frames,
			                                     sizeof(t->kernel_frames), 0);
		else
			t->pending.end_ns = 0;
	} else if (!t->has_stack) {
		measure_wait(t, target, begin_ns, now_ns, false, &(struct wait_times){ 0 });
	} else {
		struct wait_end_record record = { .type = RECORD_WAIT_END,
			                          .tid = number_in_namespace(task) };
		struct sampler_counters *count = own_counters();

		measure_wait(t, target, begin_ns, now_ns, true, &record.times);
		if (bpf_ringbuf_output(&ring, &record, sizeof(record), BPF_RB_NO_WAKEUP) && count)
			count->ring_full[CLOCK_FAST]++;
	}
}

/* The arguments are: whether this is a preemption, the two tasks, and the first one's state. */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	const struct wait_target *target = target_of(previous);
	bool is_blocked = !(__u8)arguments[0] && previous->__state != 0;

	if (target)
		leave_cpu(arguments, previous, is_blocked, bpf_ktime_get_ns(), target);
	if (previous->__state == TASK_DEAD) {
		__u32 tid = (__u32)previous->pid;

		bpf_map_delete_elem(&thread_waits, &tid);
	}

	target = target_of(next);
	if (target)
		enter_cpu(next, bpf_ktime_get_ns(), target);
	return 0;
}

/* An interrupt borrows whichever task it finds, and runs either on a stack of its own or outside
 * any system call. The tracepoint's arguments lie on the stack that is in use. */
static __always_inline bool is_own_doing(struct task_struct *task, const void *arguments)
{
	__u64 here = 0;

	bpf_probe_read_kernel(&here, sizeof(here), &arguments);
	return here - (__u64)BPF_CORE_READ(task, stack) < KERNEL_STACK_BYTES &&
	       has_user_stack(task) && is_in_syscall(task);
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	struct task_struct *woken = (void *)arguments[0], *waker = bpf_get_current_task_btf();
	const struct wait_target *target = target_of(woken);
	struct thread_waits *t =
		target && woken->pid != waker->pid ? waits_of(woken, target) : NULL;

	if (!t || !t->out_ns || t->wake_ns)
		return 0;

	t->wake_ns = bpf_ktime_get_ns();
	if (t->wake_ns - t->out_ns >= target->period_ns && is_own_doing(waker, arguments))
		send_own_stack(arguments, waker, ROLE_WAKER,
		               &(struct wait_times){ .wake_ns = t->wake_ns });
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit_after_wait(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = (__u32)task->pid;
	struct thread_waits *t = bpf_map_lookup_elem(&thread_waits, &tid);

	if (t && t->pending.end_ns)
		send_pending_wait(task, t, IN_SYSCALL_EXIT, (__s64)arguments[1]);
	return 0;
}

/* A child is followed from its first instruction, until the daemon has had its say. */
SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	const struct wait_target *target = target_of(parent);
	__u32 pid = child->pid == child->tgid ? number_in_namespace(child) : 0;

	if (pid && target)
		bpf_map_update_elem(&wait_targets, &pid, target, BPF_ANY);
	else if (pid)
		bpf_map_delete_elem(&wait_targets, &pid);
	return 0;
}

/* bpf_loop cannot hand a task to its callback on 6.1, and this loop is short enough as it is. */
static __always_inline void send_sleeping_stack(struct scratch *s, struct task_struct *task)
{
	struct stack_page_record *page = &s->page;
	__u64 start = (s->regs.sp - RED_ZONE_BYTES) & ~(PAGE_BYTES - 1);

	/* Kept in the scratch, where the verifier does not follow it through each turn of the loop.
	 */
	s->walk.memory.end = stack_top(task, s->regs.sp, BPF_CORE_READ(task, mm, start_stack));
	for (__u32 i = 0; i < SNAPSHOT_MAX_PAGES; i++) {
		page->type = RECORD_STACK_PAGE;
		page->scratch = s->sample.scratch;
		page->time_ns = s->sample.time_ns;
		page->address = start + i * PAGE_BYTES;
		if (s->walk.memory.end && page->address > s->walk.memory.end)
			break;
		if (bpf_copy_from_user_task(page->bytes, STACK_PAGE_BYTES, (void *)page->address,
		                            task, 0) == 0)
			bpf_ringbuf_output(&ring, page, sizeof(*page), BPF_RB_NO_WAKEUP);
		else if (i > 0)
			break;
	}
}

static __always_inline void add_sleeping_context(struct scratch *s, struct task_struct *task,
                                                 const struct agent_registration *agent)
{
	__u64 *words = next_word(s, CONTEXT_WORDS);
	const void *context = NULL;

	if (!words || !agent->context_offset)
		return;
	bpf_copy_from_user_task(
		&context, sizeof(context),
		(void *)(s->sample.tick.thread_pointer + (__u64)agent->context_offset), task, 0);
	if (context &&
	    bpf_copy_from_user_task(words, sizeof(struct agent_context), context, task, 0) == 0)
		count_context(s);
}

/* on_cpu has been both an int and a byte. */
static __always_inline bool is_waiting(struct task_struct *task)
{
	return !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) && !task->exit_state;
}

/* Records the waits that are still open, without waking anyone. Each byte written to the reader
 * stands for one thread, so that it can let the ring drain between batches. */
SEC("iter.s/task")
int sweep(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	const struct wait_target *target = task ? target_of(task) : NULL;
	struct thread_waits *t = target && is_waiting(task) ? waits_of(task, target) : NULL;
	__u64 begin_ns = t ? t->out_ns : 0, now_ns = bpf_ktime_get_ns();
	struct wait_times times;
	struct wait_sample w;

	if (!begin_ns || __sync_val_compare_and_swap(&t->out_ns, begin_ns, now_ns) != begin_ns)
		return 0;
	if (!measure_wait(t, target, begin_ns, now_ns, true, &times) ||
	    !begin_wait_sample(&w, 2 * possible_cpus, task, ROLE_WAIT, &times))
		return 0;

	struct scratch *s = w.scratch;
	if (w.agent)
		add_sleeping_context(s, task, w.agent);

	__u64 *frames = next_word(s, SAMPLE_MAX_KERNEL_FRAMES);
	if (frames)
		count_kernel_frames(s, bpf_get_task_stack(task, frames,
		                                          SAMPLE_MAX_KERNEL_FRAMES * sizeof(__u64),
		                                          0));

	if (w.reads_memory && (__u16)s->regs.cs != USER_CS_64_BIT) {
		add_leaf_only(s, UNWIND_END_32_BIT);
	} else if (w.reads_memory) {
		begin_walk(s, BPF_CORE_READ(task, mm, start_stack));
		s->sample.end = UNWIND_END_MISS;
		if (add_walk_state(s))
			send_sleeping_stack(s, task);
	}
	submit_wait_sample(s);
	bpf_seq_write(ctx->meta->seq, &s->sample.type, 1);
	return 0;
}
