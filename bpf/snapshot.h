/* snapshot.h - sends the rest of a stack, so that the daemon can finish a walk that missed. */
#pragma once

#include "bpf/go_stacks.h"
#include "bpf/unwind.h"

#define RED_ZONE_BYTES 128
#define LARGEST_STACK_BYTES (1ULL << 30)
#define GOROUTINE_TOP_BYTES 65536
#define SIGNAL_FRAME_SEARCH_BYTES 16384 /* AMX makes the frame 11 KiB. */

struct snapshot_context {
	struct scratch *scratch;
	__u64 start;
	__u64 top; /* 0 if unknown: then the first unreadable page ends the stack. */
};

static long send_stack_page(__u64 index, struct snapshot_context *c)
{
	__u64 address = c->start + (__u32)index * PAGE_BYTES;

	if (c->top && address > c->top)
		return 1;

	struct stack_page_record *page = bpf_ringbuf_reserve(&ring, sizeof(*page), 0);
	if (!page)
		return 1;
	if (bpf_probe_read_user(page->bytes, STACK_PAGE_BYTES, (void *)address)) {
		/* A large local array leaves pages untouched; the first may hold just the red zone.
		 */
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
		return !c->top && (__u32)index > 0;
	}
	page->type = RECORD_STACK_PAGE;
	page->scratch = c->scratch->sample.scratch;
	page->time_ns = c->scratch->sample.time_ns;
	page->address = address;
	bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	return 0;
}

static __always_inline void send_stack(struct scratch *s, __u64 sp, __u64 top)
{
	struct snapshot_context c = { s, (sp - RED_ZONE_BYTES) & ~(PAGE_BYTES - 1), top };

	bpf_loop(SNAPSHOT_MAX_PAGES, send_stack_page, &c, 0);
}

/* A thread's control block, where fsbase points, sits just above its stack in glibc and musl. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp, __u64 initial_sp)
{
	__u64 fsbase = task->thread.fsbase;

	if (task->pid != task->tgid && fsbase - sp < LARGEST_STACK_BYTES)
		return fsbase;
	if (initial_sp - sp < LARGEST_STACK_BYTES)
		return initial_sp;
	return 0;
}

struct signal_frame_search {
	struct scratch *scratch;
	__u64 base;
	__u64 top;
};

/* The outermost ucontext on an alternate stack is known by its uc_stack, which describes it.
 * The result goes to the scratch's copy of sp, which the walk no longer needs. */
static long try_signal_frame(__u64 index, struct signal_frame_search *c)
{
	struct unwind_memory *memory = &c->scratch->walk.memory;
	__u64 context = ((c->top - SIGNAL_FRAME_SEARCH_BYTES) & ~15ULL) + (__u32)index * 16ULL;
	__u64 base = 0, size = 0;

	if (context >= c->base && unwind_read(memory, context + UNWIND_UCONTEXT_STACK, &base) &&
	    base == c->base && unwind_read(memory, context + UNWIND_UCONTEXT_STACK + 16, &size) &&
	    base + size == c->top)
		unwind_read(memory, context + UNWIND_UCONTEXT_RSP, &c->scratch->regs.sp);
	return 0;
}

struct go_search {
	struct scratch *scratch;
	__u64 thread;
	__u64 sp; /* On the stack that has been sent. */
};

static long try_goroutine(__u64 index, struct go_search *c)
{
	struct goroutine g;

	if (read_goroutine(read_user_word(c->thread + (__u32)index * sizeof(__u64)), &g) &&
	    g.thread == c->thread && is_on_stack_of(&g, g.saved_sp) && !is_on_stack_of(&g, c->sp))
		send_stack(c->scratch, g.saved_sp, g.stack_top - 1);
	return 0;
}

static __always_inline void send_other_go_stack(struct scratch *s, const struct goroutine *g,
                                                __u64 sp)
{
	/* To call the vDSO, a goroutine borrows the thread's stack without saving its place. */
	if (!is_on_stack_of(g, sp)) {
		__u64 size = g->stack_top - g->stack_bottom;

		send_stack(s,
		           g->stack_top - (size < GOROUTINE_TOP_BYTES ? size : GOROUTINE_TOP_BYTES),
		           g->stack_top - 1);
	}

	struct go_search search = { s, g->thread, sp };
	bpf_loop(GO_THREAD_WORDS, try_goroutine, &search, 0);
}

static __always_inline void send_snapshot(struct scratch *s, struct task_struct *task)
{
	__u64 sp = s->walk.state.regs[UNWIND_RSP], initial_sp = s->walk.state.initial_sp;
	struct signal_frame_search search = { s, task->sas_ss_sp,
		                              task->sas_ss_sp + task->sas_ss_size };

	if (sp > search.base && sp <= search.top) {
		send_stack(s, sp, search.top - 1);
		s->regs.sp = 0;
		bpf_loop(SIGNAL_FRAME_SEARCH_BYTES / 16, try_signal_frame, &search, 0);
		sp = s->regs.sp;
	}
	if (!sp)
		return;

	struct goroutine g;
	bool is_go =
		read_current_goroutine(task->thread.fsbase, s->walk.state.regs[UNWIND_R14], &g);
	__u64 top = stack_top(task, sp, initial_sp);

	/* The bounds that Go notes for a stack that C made are only a guess. */
	if (is_go && is_on_stack_of(&g, sp) && !is_on_thread_stack(&g, sp))
		top = g.stack_top - 1;
	send_stack(s, sp, top);
	if (is_go)
		send_other_go_stack(s, &g, sp);
}

/* Follows a miss: appends the walk's state to the sample. False if no snapshot may follow. */
static __always_inline bool add_walk_state(struct scratch *s)
{
	__u32 state_words = sizeof(struct unwind_state) / sizeof(__u64);
	struct unwind_state *state = (struct unwind_state *)next_word(s, state_words);

	/* The last quarter of the ring is for samples: a short stack beats a lost one. */
	if (!state || ring_used() > ring_bytes / 4 * 3ULL) {
		if (s->sample.user_frames == 0)
			push_frame(s);
		s->sample.end = UNWIND_END_OVERLOAD;
		return false;
	}
	*state = s->walk.state;
	s->word_count += state_words;
	return true;
}
