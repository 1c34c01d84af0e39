/* wait_sample.h - assembles the samples that describe a wait, or the thread that ended one. */
#pragma once

#include "bpf/signal.h"
#include "bpf/waits.h"

/* Each context that can interrupt another has scratch of its own, for each CPU. The last scratch
 * of all is the sweep's. */
enum wait_context {
	IN_SCHEDULER,
	IN_SYSCALL_EXIT,
};

struct wait_sample {
	struct scratch *scratch;
	struct process_entry *process;
	const struct agent_registration *agent; /* Only if reads_memory. */
	bool reads_memory;
};

static __always_inline __u32 scratch_for(enum wait_context context)
{
	return context * possible_cpus + bpf_get_smp_processor_id();
}

/* Gets as far as the kernel frames. False if the thread is not to be sampled. */
static __always_inline bool begin_wait_sample(struct wait_sample *w, __u32 index,
                                              struct task_struct *task, enum sample_role role,
                                              const struct wait_times *times)
{
	struct scratch *s = w->scratch = bpf_map_lookup_elem(&scratches, &index);
	__u32 pid = number_in_namespace(task->group_leader);

	if (!s || pid == 0)
		return false;

	__builtin_memset(&s->sample, 0, sizeof(s->sample));
	s->sample.clock = CLOCK_FAST;
	s->sample.role = (__u8)role;
	s->sample.scratch = (__u16)(possible_cpus + index);
	s->sample.time_ns = bpf_ktime_get_ns();
	s->sample.cgroup_id = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	w->process = find_process(task, pid);
	begin_sample(s, task, pid, w->process);
	*(struct wait_times *)s->words = *times;
	s->word_count = sizeof(*times) / sizeof(__u64);

	enum admission admission = admission_of(&s->sample);
	if (admission == UNDECIDED)
		s->sample.flags |= SAMPLE_UNJUDGED;
	find_owner(task, &s->sample);
	w->reads_memory = admission == ADMITTED && has_user_stack(task);
	w->agent = w->reads_memory ? find_agent(task, pid, w->process) : NULL;
	if (w->reads_memory)
		read_user_registers(s, task);
	else if (has_user_stack(task))
		s->sample.end = UNWIND_END_NOT_ADMITTED;
	return admission != EXCLUDED;
}

static __always_inline void submit_wait_sample(struct scratch *s)
{
	struct sampler_counters *count = own_counters();

	if (count)
		submit_sample(s, count, s->sample.flags & SAMPLE_UNJUDGED);
}

static __always_inline void end_own_sample(const struct wait_sample *w, struct task_struct *task)
{
	if (w->reads_memory && !(w->process && (w->process->flags & PROCESS_FRAMELESS)))
		add_user_stack(w->scratch, task, w->process);
	submit_wait_sample(w->scratch);
}

/* The current thread as it is now. */
static __always_inline void send_own_stack(void *ctx, struct task_struct *task,
                                           enum sample_role role, const struct wait_times *times)
{
	struct wait_sample w;

	if (!begin_wait_sample(&w, scratch_for(IN_SCHEDULER), task, role, times))
		return;
	if (w.reads_memory)
		add_context(w.scratch, task, w.agent);
	add_kernel_stack(w.scratch, ctx);
	end_own_sample(&w, task);
}

/* The current thread's last wait. With the result of its system call, its agent can be asked. */
static __always_inline void send_pending_wait(struct task_struct *task, struct thread_waits *t,
                                              enum wait_context context, __s64 result)
{
	struct wait_sample w;
	bool is_sampled = begin_wait_sample(&w, scratch_for(context), task, ROLE_WAIT, &t->pending);

	t->pending.end_ns = 0;
	if (!is_sampled)
		return;

	struct scratch *s = w.scratch;
	if (w.reads_memory)
		add_context(s, task, w.agent);
	if (w.agent && (w.agent->flags & AGENT_WANTS_SIGNALS))
		s->sample.tick.verdict =
			context == IN_SYSCALL_EXIT
				? signal_at_exit(task, w.agent, w.agent->wall_signal, result,
		                                 s->sample.tick.sp)
				: AGENT_VERDICT_IN_KERNEL;

	__u64 *frames = next_word(s, WAIT_KERNEL_FRAMES);
	if (frames &&
	    bpf_probe_read_kernel(frames, sizeof(t->kernel_frames), t->kernel_frames) == 0)
		count_kernel_frames(s, t->kernel_bytes);
	end_own_sample(&w, task);
}
