/* sampler.bpf.c - the programs that the kernel runs. */
#include "bpf/sample.h"
#include "bpf/signal.h"
#include "bpf/wait_programs.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Run once by the daemon itself, to learn which PID namespace is its own. */
SEC("raw_tp")
int locate_daemon(void *ctx)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	(void)ctx;
	namespace_level = BPF_CORE_READ(pid, level);
	const struct upid *ours =
		KERNEL_ELEMENT(pid, struct pid, numbers, struct upid, namespace_level);
	namespace_address = (__u64)BPF_CORE_READ(ours, ns);
	return 0;
}

/* The fast clock runs at the highest rate that anyone wants; each process gets only its own. */
static __always_inline bool thin_fast_tick(struct sample_record *sample,
                                           const struct process_entry *p)
{
	__u64 period_ns = unknown_process_period_ns;

	if (p && (p->cgroup_id == sample->cgroup_id || period_ns == 0))
		period_ns = p->fast_period_ns;
	if (period_ns == 0 || !sample_is_due(sample->phase_ns, sample->weight_ns, period_ns))
		return false;
	if (period_ns > sample->weight_ns) {
		sample->weight_ns = period_ns;
		sample->phase_ns -= sample->phase_ns % period_ns;
	}
	return true;
}

/* Anyone's recording samples the processes that are still unknown, but must not signal them. */
static __always_inline bool is_wanted_by_a_capture(const struct sample_record *sample,
                                                   const struct agent_registration *agent)
{
	return sample->clock != CLOCK_FAST ||
	       container_of(agent, const struct process_entry, agent)->fast_period_ns != 0;
}

static __always_inline void take_tick(struct saved_registers *ctx, struct scratch *s,
                                      struct sampler_counters *count, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct process_entry *p = find_process(task, pid);
	struct sample_record *sample = &s->sample;
	__u32 flags = p ? p->flags : 0;
	bool in_kernel = (__s64)ctx->ip < 0, urgent = false;

	sample->cgroup_id = bpf_get_current_cgroup_id();
	if ((sample->clock == CLOCK_FAST) == !!(flags & PROCESS_OWN_CLOCK))
		sample->flags = SAMPLE_FOR_HISTORY;
	if (sample->clock == CLOCK_FAST ? !thin_fast_tick(sample, p) : !sample->flags)
		return;

	begin_sample(s, task, pid, p);
	enum admission admission = admission_of(sample);
	if (admission == EXCLUDED) {
		count->excluded++;
		return;
	}
	if (sample->clock == CLOCK_FAST)
		find_owner(task, sample);

	bool user = has_user_stack(task);
	if (user)
		read_user_registers(s, task);
	if (user && admission == ADMITTED) {
		const struct agent_registration *agent = find_agent(task, pid, p);

		add_context(s, task, agent);
		if (agent && is_wanted_by_a_capture(sample, agent))
			signal_tick(s, task, agent, in_kernel);
	}
	if (in_kernel && !(flags & PROCESS_FRAMELESS))
		add_kernel_stack(s, ctx);

	if (admission == UNDECIDED) {
		sample->flags |= SAMPLE_UNJUDGED;
		urgent = true;
		if (user)
			add_leaf_only(s, UNWIND_END_NOT_ADMITTED);
	} else if (user && !(flags & PROCESS_FRAMELESS)) {
		urgent = p && code_has_changed(task, p);
		add_user_stack(s, task, p);
	}
	submit_sample(s, count, urgent);
}

/* Returning 0 keeps the kernel from also writing a perf sample. */
SEC("perf_event")
int on_tick(void *ctx)
{
	__u32 pid = number_in_namespace(bpf_get_current_task_btf()->group_leader);
	if (pid == 0)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns(), cookie = bpf_get_attach_cookie(ctx);
	__u32 cpu = bpf_get_smp_processor_id();
	struct scratch *s = bpf_map_lookup_elem(&scratches, &cpu);
	struct sampler_counters *count = bpf_map_lookup_elem(&counters, &cpu);
	if (!s || !count)
		return 0;

	__builtin_memset(&s->sample, 0, sizeof(s->sample));
	s->sample.clock = (__u8)cookie;
	s->sample.scratch = (__u16)cpu;
	s->sample.time_ns = now_ns;
	s->sample.weight_ns = cookie >> COOKIE_PERIOD_SHIFT;
	if (s->sample.clock == CLOCK_FAST)
		s->sample.phase_ns = s->fast_phase_ns += s->sample.weight_ns;

	take_tick(ctx, s, count, pid);
	count->ticks++;
	count->busy_ns += bpf_ktime_get_ns() - now_ns;
	return 0;
}

/* Attached only while samples inside system calls need their runtime frames. The arguments are
 * the user registers and the call's result. */
SEC("tp_btf/sys_exit")
int on_syscall_exit(const __u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct saved_registers regs;

	if (is_marked(task) &&
	    bpf_probe_read_kernel(&regs, sizeof(regs), (void *)arguments[0]) == 0)
		signal_marked(task, &regs, (__s64)arguments[1]);
	return 0;
}

/* Attached along with it, to the count of minor faults in user mode. mm_account_fault counts one
 * only once it has succeeded, so a signal can interrupt nothing; earlier, one could fail a read
 * from FUSE, and so raise SIGBUS. */
SEC("perf_event")
int on_fault_end(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct saved_registers regs;

	(void)ctx;
	if (is_marked(task) &&
	    bpf_probe_read_kernel(&regs, sizeof(regs), (void *)bpf_task_pt_regs(task)) == 0)
		signal_marked(task, &regs, (__s64)regs.ax);
	return 0;
}
