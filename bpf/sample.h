/* sample.h - assembles one sample of the current thread and sends it. */
#pragma once

#include "bpf/agent.h"
#include "bpf/snapshot.h"

/* An agent's ring of answers is small, so the daemon must come by before it wraps. */
#define SIGNALS_PER_WAKEUP 128

#define CLONE_ARGS_STACK 40 /* The offset in struct clone_args. */

static __always_inline void begin_sample(struct scratch *s, struct task_struct *task, __u32 pid,
                                         const struct process_entry *p)
{
	struct sample_record *sample = &s->sample;
	const struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	sample->type = RECORD_SAMPLE;
	sample->end = UNWIND_END_NO_USER_STACK;
	sample->pid = pid;
	sample->tid = task->pid == task->tgid ? pid : number_in_namespace(task);
	sample->owner_uid = sample->owner_gid = SAMPLE_NO_OWNER;
	sample->instance = instance_of(task);
	bpf_core_read(sample->process_name, COMM_BYTES, &leader->comm);
	bpf_core_read(sample->thread_name, COMM_BYTES, &task->comm);
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		sample->flags |= SAMPLE_IN_EXECVE;
	if (p) {
		sample->flags |= SAMPLE_KNOWN_PROCESS;
		sample->generation = p->generation;
	}
	s->word_count = 0;
	announce_cgroup(task, sample->cgroup_id);
}

/* execve sets start_code last, so until then the registers are not the new program's. */
static __always_inline bool has_user_stack(struct task_struct *task)
{
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && BPF_CORE_READ(task, mm, start_code);
}

static __always_inline void read_user_registers(struct scratch *s, struct task_struct *task)
{
	bpf_probe_read_kernel(&s->regs, sizeof(s->regs), (void *)bpf_task_pt_regs(task));
	s->sample.tick.thread_pointer = task->thread.fsbase;
	s->sample.tick.ip = s->regs.ip;
	s->sample.tick.sp = s->regs.sp;
}

#define CONTEXT_WORDS (sizeof(struct agent_context) / sizeof(__u64))

static __always_inline void count_context(struct scratch *s)
{
	s->sample.flags |= SAMPLE_HAS_CONTEXT;
	s->word_count += CONTEXT_WORDS;
}

/* Copies what the thread-local pointer at this offset leads to, if anything. */
static __always_inline bool read_thread_local(const struct scratch *s, __s64 offset, void *out,
                                              __u32 size)
{
	const void *pointer = NULL;

	if (!offset)
		return false;
	bpf_probe_read_user(&pointer, sizeof(pointer),
	                    (void *)(s->sample.tick.thread_pointer + (__u64)offset));
	return pointer && bpf_probe_read_user(out, size, pointer) == 0;
}

/* The thread's labels and span. A span from profd_span_set wins over OpenTelemetry's. */
static __always_inline void add_context(struct scratch *s, struct task_struct *task,
                                        const struct agent_registration *agent)
{
	__u64 *words = next_word(s, CONTEXT_WORDS);
	struct otel_thread_context otel = { 0 };
	struct agent_stack_tag place;

	if (!words || !find_context(task, agent, &place))
		return;

	bool has_own =
		read_thread_local(s, place.context_offset, words, sizeof(struct agent_context));
	bool has_span = has_own && (words[0] | words[1]);
	if (!has_span &&
	    read_thread_local(s, place.otel_offset, &otel, OTEL_THREAD_CONTEXT_BYTES) &&
	    otel.valid == 1) {
		if (!has_own)
			__builtin_memset(words, 0, sizeof(struct agent_context));
		__builtin_memcpy(words, otel.ids, sizeof(otel.ids));
	} else if (!has_own) {
		return;
	}
	count_context(s);
}

/* bytes is what a helper that wrote kernel frames to next_word returned. */
static __always_inline void count_kernel_frames(struct scratch *s, long bytes)
{
	if (bytes <= 0)
		return;
	s->sample.kernel_frames = (__u16)((__u64)bytes / sizeof(__u64));
	s->word_count += s->sample.kernel_frames;
}

static __always_inline void add_kernel_stack(struct scratch *s, void *ctx)
{
	__u64 *frames = next_word(s, SAMPLE_MAX_KERNEL_FRAMES);

	if (frames)
		count_kernel_frames(
			s, bpf_get_stack(ctx, frames, SAMPLE_MAX_KERNEL_FRAMES * sizeof(__u64), 0));
}

static __always_inline void add_leaf_only(struct scratch *s, enum unwind_end end)
{
	begin_walk(s, 0);
	push_frame(s);
	s->sample.end = (__u8)end;
}

/* A task that clone has just put on a stack of its own stands in its parent's code, but has no
 * callers: whatever lies on that stack would only look like one. */
static __always_inline bool is_newborn(const struct saved_registers *regs, struct task_struct *task)
{
	if (regs->ax != 0)
		return false;
	if (regs->orig_ax == SYSCALL_CLONE)
		return regs->si != 0;
	return regs->orig_ax == SYSCALL_CLONE3 &&
	       (task->pid != task->tgid || read_user_word(regs->di + CLONE_ARGS_STACK) != 0);
}

static __always_inline void add_user_stack(struct scratch *s, struct task_struct *task,
                                           const struct process_entry *p)
{
	if ((__u16)s->regs.cs != USER_CS_64_BIT) {
		add_leaf_only(s, UNWIND_END_32_BIT);
		return;
	}
	if (is_newborn(&s->regs, task)) {
		add_leaf_only(s, UNWIND_END_ROOT);
		return;
	}

	/* A process with no entry may turn out to have an agent, whose frames are placed by sp. */
	if (!p || (p->flags & PROCESS_HAS_AGENT))
		s->sample.flags |= SAMPLE_HAS_SP;
	begin_walk(s, BPF_CORE_READ(task, mm, start_stack));
	s->sample.end = UNWIND_END_MISS;
	if (p)
		walk_user_stack(s, p);
	if (s->sample.end == UNWIND_END_MISS && add_walk_state(s))
		send_snapshot(s, task);
}

/* No record tells of munmap. A change in the amount of code is the hint that brings the daemon
 * to look at the mappings now, before more samples are unwound with stale ones. */
static __always_inline bool code_has_changed(struct task_struct *task, struct process_entry *p)
{
	__u64 before = p->exec_pages, now = task->mm->exec_vm;

	if (before == now)
		return false;
	p->exec_pages = now;
	return before != 0;
}

/* A wake-up costs the sampled thread more than the walk did, so most samples go without. */
static __always_inline void submit_sample(struct scratch *s, struct sampler_counters *count,
                                          bool urgent)
{
	__u64 words = s->word_count;

	if (s->sample.end == UNWIND_END_MISS) {
		count->snapshots++;
		urgent = true;
	}
	if (s->sample.tick.verdict != AGENT_VERDICT_NONE &&
	    ++s->signals_since_wakeup >= SIGNALS_PER_WAKEUP)
		urgent = true;
	if (urgent)
		s->signals_since_wakeup = 0;

	__u64 flags =
		urgent || ring_used() > ring_bytes / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	OPAQUE(words);
	if (words <= SAMPLE_WORDS &&
	    bpf_ringbuf_output(&ring, &s->sample, sizeof(s->sample) + words * sizeof(__u64),
	                       flags) == 0)
		return;
	if (s->sample.flags & SAMPLE_FOR_HISTORY)
		count->ring_full[CLOCK_HISTORY]++;
	if (s->sample.clock != CLOCK_HISTORY)
		count->ring_full[CLOCK_FAST]++;
}
