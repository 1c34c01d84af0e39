/* unwind.h - walks the current thread's user stack with the rules that are resident. */
#pragma once

#include "bpf/state.h"

/* One helper call fetches the rest of a page, which serves the next several frames. */
static __always_inline bool unwind_read(struct unwind_memory *m, __u64 address, __u64 *ret)
{
	__u64 offset = address & (PAGE_BYTES - 1);

	if (address < m->address || address >= m->end || m->end - address < sizeof(*ret)) {
		/* A word that straddles two pages brings the first bytes of the second along. */
		__u64 len = offset > PAGE_BYTES - sizeof(*ret) ? sizeof(*ret) : PAGE_BYTES - offset;

		OPAQUE(len);
		m->end = 0;
		if (len > PAGE_BYTES || bpf_probe_read_user(m->bytes, (__u32)len, (void *)address))
			return false;
		m->address = address;
		m->end = address + len;
	}
	offset = address - m->address;
	OPAQUE(offset);
	*ret = *(__u64 *)&m->bytes[offset & (PAGE_BYTES - 1)];
	return true;
}

#include "proto/unwind_step.h"

/* Functions that are not static are verified once, alone, whatever their callers know. */
__noinline int step_to_caller(struct walk *w)
{
	return w ? (int)unwind_step(&w->state, &w->rule, &w->memory) : UNWIND_END_NO_RULE;
}

__noinline int find_mapping(const struct process_entry *p, __u64 pc)
{
	__u32 i = 0;

	if (!p)
		return -1;
	for (__u32 step = BPF_MAX_MAPPINGS / 2; step > 0; step /= 2)
		if (i + step < p->mapping_count && p->mappings[i + step].start <= pc)
			i += step;
	if (i >= p->mapping_count || pc - p->mappings[i].start >= p->mappings[i].pages * PAGE_BYTES)
		return -1;
	return (int)i;
}

__noinline int find_row(const struct rule_page *page, __u32 offset)
{
	return page ? rule_page_find(page, (__u16)offset) : 0;
}

__noinline int find_rule(__u32 file, __u64 address, struct unwind_rule *ret)
{
	__u32 offset = address & ((1 << RULE_PAGE_SHIFT) - 1);
	struct rule_page_key key = { file, (__u32)(address >> RULE_PAGE_SHIFT), 0,
		                     (__u16)rule_epoch };
	const struct rule_page *page = bpf_map_lookup_elem(&rule_pages, &key);
	if (!page || !ret)
		return UNWIND_END_MISS;

	__u32 id = (__u32)find_row(page, offset);
	if (id & RULE_IS_PART) {
		key.part = id & (RULE_IS_PART - 1);
		page = bpf_map_lookup_elem(&rule_pages, &key);
		if (!page)
			return UNWIND_END_MISS;
		id = (__u32)find_row(page, offset);
	}

	const struct unwind_rule *rule = bpf_map_lookup_elem(&rules, &id);
	if (!rule)
		return UNWIND_END_MISS;
	*ret = *rule;
	return UNWIND_CONTINUE;
}

struct walk_context {
	struct scratch *scratch;
	const struct process_entry *process;
};

static __always_inline bool load_mapping(struct walk *w, const struct process_entry *p, __u64 pc)
{
	if (pc - w->mapping.start < w->mapping.pages * PAGE_BYTES)
		return true;

	__u64 index = (__u64)find_mapping(p, pc);
	OPAQUE(index);
	if (index >= BPF_MAX_MAPPINGS)
		return false;
	w->mapping = p->mappings[index];
	return true;
}

static __always_inline enum unwind_end load_rule(struct scratch *s, const struct process_entry *p)
{
	struct walk *w = &s->walk;
	__u64 pc = unwind_lookup_pc(&w->state);

	if (!load_mapping(w, p, pc))
		return UNWIND_END_MISS;

	__u32 file = w->mapping.file;
	if (file == MAPPING_FILE_GONE)
		return UNWIND_END_FILE_GONE;
	if (file == MAPPING_FILE_BAD)
		return UNWIND_END_BAD_FILE;
	if (file == MAPPING_FILE_NONE) {
		w->rule = (struct unwind_rule){ .kind = UNWIND_NO_RULE };
		return UNWIND_CONTINUE;
	}

	__u64 address = pc - w->mapping.bias, key = (__u64)file << 32 | address;
	__u64 slot = (key * 0x9e3779b97f4a7c15ULL) >> 40;
	struct cached_rule *cached = &s->rule_cache[slot & (RULE_CACHE_SIZE - 1)];
	bool fits = address >> 32 == 0;

	if (fits && cached->key == key) {
		w->rule = cached->rule;
		return UNWIND_CONTINUE;
	}

	enum unwind_end end = (enum unwind_end)find_rule(file, address, &w->rule);
	/* Leaves seldom repeat, and would only push return addresses out. */
	if (fits && end == UNWIND_CONTINUE && !w->state.interrupted)
		*cached = (struct cached_rule){ key, w->rule };
	return end;
}

static __always_inline void push_frame(struct scratch *s)
{
	const struct unwind_state *state = &s->walk.state;
	__u64 *word = next_word(s, 2);

	if (!word)
		return;
	word[0] = unwind_lookup_pc(state);
	word[1] = state->regs[UNWIND_RSP];
	s->word_count += s->sample.flags & SAMPLE_HAS_SP ? 2 : 1;
	s->sample.user_frames++;
}

static long walk_one_frame(__u64 index, struct walk_context *c)
{
	struct scratch *s = c->scratch;
	enum unwind_end end = load_rule(s, c->process);

	(void)index;
	/* On a miss the frame may not even be code: the daemon decides. */
	if (end != UNWIND_END_MISS)
		push_frame(s);
	if (end == UNWIND_CONTINUE)
		end = (enum unwind_end)step_to_caller(&s->walk);
	s->sample.end = (__u8)end;
	return end != UNWIND_CONTINUE;
}

static __always_inline void begin_walk(struct scratch *s, __u64 initial_sp)
{
	const struct saved_registers *r = &s->regs;
	struct unwind_state *state = &s->walk.state;
	__u64 *regs = state->regs;

	regs[UNWIND_RAX] = r->ax;
	regs[UNWIND_RDX] = r->dx;
	regs[UNWIND_RCX] = r->cx;
	regs[UNWIND_RBX] = r->bx;
	regs[UNWIND_RSI] = r->si;
	regs[UNWIND_RDI] = r->di;
	regs[UNWIND_RBP] = r->bp;
	regs[UNWIND_RSP] = r->sp;
	regs[UNWIND_R8] = r->r8;
	regs[UNWIND_R9] = r->r9;
	regs[UNWIND_R10] = r->r10;
	regs[UNWIND_R11] = r->r11;
	regs[UNWIND_R12] = r->r12;
	regs[UNWIND_R13] = r->r13;
	regs[UNWIND_R14] = r->r14;
	regs[UNWIND_R15] = r->r15;
	state->pc = r->ip;
	state->initial_sp = initial_sp;
	state->known = (1U << UNWIND_REGISTERS) - 1;
	state->deferred = 0;
	/* rt_sigreturn never returns, so the instruction after it belongs to nobody. */
	state->interrupted = r->orig_ax != SYSCALL_RT_SIGRETURN;
	s->walk.memory.end = 0;
	s->walk.mapping.pages = 0;
}

/* Appends the user frames to the sample and sets its end. */
static __always_inline void walk_user_stack(struct scratch *s, const struct process_entry *p)
{
	struct walk_context c = { s, p };
	__u32 word_count = s->word_count;

	bpf_loop(UNWIND_MAX_FRAMES, walk_one_frame, &c, 0);
	if (s->sample.end == UNWIND_CONTINUE)
		s->sample.end = UNWIND_END_TOO_DEEP;

	/* An LRU map reuses a replaced element at once, so p may have become another process's. */
	if (*(const volatile __u32 *)&p->generation != s->sample.generation) {
		begin_walk(s, s->walk.state.initial_sp);
		s->word_count = word_count;
		s->sample.user_frames = 0;
		s->sample.end = UNWIND_END_MISS;
	}
}
