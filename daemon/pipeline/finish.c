/* finish.c - completes a sample's user stack from its snapshot. */
#include "daemon/pipeline/finish.h"

#include <errno.h>
#include <string.h>

#include "daemon/agents/agent.h"
#include "daemon/index/index.h"
#include "daemon/process/processes.h"
#include "daemon/sampler/rule_pager.h"

struct unwind_memory {
	const struct stack_page_record *pages;
	size_t count;
};

static const uint8_t *find_byte(const struct unwind_memory *memory, uint64_t address)
{
	for (size_t i = 0; i < memory->count; i++)
		if (address - memory->pages[i].address < STACK_PAGE_BYTES)
			return memory->pages[i].bytes + (address - memory->pages[i].address);
	return NULL;
}

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *ret)
{
	size_t in_first = MIN(sizeof(*ret), STACK_PAGE_BYTES - address % STACK_PAGE_BYTES);
	const uint8_t *first = find_byte(memory, address);
	const uint8_t *second =
		in_first < sizeof(*ret) ? find_byte(memory, address + in_first) : first;

	if (!first || !second)
		return false;
	memcpy(ret, first, in_first);
	memcpy((uint8_t *)ret + in_first, second, sizeof(*ret) - in_first);
	return true;
}

#include "proto/unwind_step.h"

static void push(struct user_stack *stack, uint64_t pc, uint64_t sp)
{
	stack->pc[stack->count] = pc;
	stack->sp[stack->count++] = sp;
}

/* Takes BPF's frames up to the first that it stepped out of by the rules of a replaced mapping. */
static void copy_walked_frames(const struct sample *sample, struct user_stack *stack)
{
	const struct sample_record *r = sample->record;
	const struct stale_range *stale = &sample->process->stale;
	bool may_be_stale = r->generation != 0 && r->generation <= stale->generation &&
	                    r->time_ns >= stale->since_ns;
	bool has_sp = r->flags & SAMPLE_HAS_SP;

	stack->count = 0;
	stack->end = r->end;
	for (const __u64 *word = sample->user_words; stack->count < r->user_frames;
	     word += 1 + has_sp) {
		push(stack, word[0], has_sp ? word[1] : 0);
		if (may_be_stale && word[0] >= stale->start && word[0] < stale->end) {
			stack->end = UNWIND_END_MAPPING_REPLACED;
			return;
		}
	}
}

static enum unwind_end rule_at(const struct mapping *m, uint64_t pc, struct unwind_rule *rule)
{
	if (m->binary) {
		index_rule(m->binary->index, pc - m->bias, rule);
		return UNWIND_CONTINUE;
	}

	switch (m->state) {
	case MAPPING_GENERATED:
		*rule = (struct unwind_rule){ .kind = UNWIND_NO_RULE };
		return UNWIND_CONTINUE;
	case MAPPING_FILE_IS_GONE:
		return UNWIND_END_FILE_GONE;
	case MAPPING_FILE_IS_BAD:
		return UNWIND_END_BAD_FILE;
	default:
		return UNWIND_END_NOT_INDEXED;
	}
}

static enum unwind_end resume_walk(const struct sample *sample, struct rule_pager *pager,
                                   struct user_stack *stack)
{
	const struct sample_record *r = sample->record;
	struct unwind_memory memory = { sample->pages, sample->page_count };
	struct unwind_state state = *sample->resume;
	/* Of the first frame alone it is certain that BPF looked and found nothing. */
	uint64_t absent_ns = r->flags & SAMPLE_KNOWN_PROCESS ? r->time_ns : 0;
	enum unwind_end end = UNWIND_CONTINUE;

	while (end == UNWIND_CONTINUE) {
		uint64_t pc = unwind_lookup_pc(&state);
		struct mapping *m = address_space_find(sample->space, pc);
		struct unwind_rule rule;

		if (stack->count == UNWIND_MAX_FRAMES)
			return UNWIND_END_TOO_DEEP;
		/* Only the leaf is sure to be code. Anything else came of a wrong rule. */
		if (m || stack->count == 0)
			push(stack, pc, state.regs[UNWIND_RSP]);
		if (!m)
			return UNWIND_END_UNKNOWN_CODE;

		m->needed_ns = MAX(m->needed_ns, r->time_ns);
		process_resolve_mapping(sample->process, m);
		if (m->state == MAPPING_GENERATED)
			process_open_perf_map(sample->process);
		if (m->binary)
			rule_pager_need(pager, m->binary, pc - m->bias,
			                mapping_is_settling(m, r->time_ns) ? 0 : absent_ns);
		absent_ns = 0;

		end = rule_at(m, pc, &rule);
		if (end == UNWIND_CONTINUE)
			end = unwind_step(&state, &rule, &memory);
	}
	return end;
}

/* For frames that no walk has vouched for. */
static int resolve_frames(const struct sample *sample, const struct user_stack *stack)
{
	int r = 0;

	for (size_t i = 0; i < stack->count; i++) {
		struct mapping *m = address_space_find(sample->space, stack->pc[i]);

		if (m && process_resolve_mapping(sample->process, m) < 0)
			r = -EINPROGRESS;
	}
	return r;
}

/* How many frames lie below the point where a runtime resumed the walk: up to the generated code,
 * or just the leaf. 0 if the walk ended elsewhere, so that frames between are missing. */
static uint32_t frames_below(const struct sample *sample, const struct user_stack *stack,
                             uint64_t sp)
{
	uint32_t count = 0;

	while (count < stack->count && stack->sp[count] < sp) {
		const struct mapping *m = address_space_find(sample->space, stack->pc[count++]);

		if (m && m->state == MAPPING_GENERATED)
			return count;
	}
	return count == 1;
}

static void copy_agent_frames(const struct sample *sample, struct user_stack *stack)
{
	const struct agent_answer *answer = sample->answer;
	bool resumed = answer->flags & AGENT_ANSWER_NATIVE_RESUMED;
	uint32_t kept = resumed ? frames_below(sample, stack, answer->native_sps[0]) : 0;

	if (resumed && kept == 0)
		return;

	stack->count = kept;
	stack->end = answer->flags & AGENT_ANSWER_NATIVE_CUT ? UNWIND_END_NO_RULE : UNWIND_END_ROOT;
	if (answer->native_count > UNWIND_MAX_FRAMES - kept)
		stack->end = UNWIND_END_TOO_DEEP;
	for (size_t i = 0; i < MIN(answer->native_count, UNWIND_MAX_FRAMES - kept); i++)
		push(stack, answer->native_pcs[i] - (i > 0), answer->native_sps[i]);
}

void finish_open_files_early(const struct sample *sample)
{
	if (!sample->space || sample->space->count == 0 || !sample->resume)
		return;

	struct mapping *missed =
		address_space_find(sample->space, unwind_lookup_pc(sample->resume));
	if (missed)
		process_resolve_mapping(sample->process, missed);
	/* The program, mapped lowest, is sure to be on the stack. */
	process_resolve_mapping(sample->process, sample->space->mappings[0]);
}

int finish_stack(const struct sample *sample, struct rule_pager *pager, bool may_wait,
                 struct user_stack *stack)
{
	bool waits = false;

	copy_walked_frames(sample, stack);
	if (stack->end == UNWIND_END_MISS) {
		stack->end = resume_walk(sample, pager, stack);
		waits = stack->end == UNWIND_END_NOT_INDEXED;
	} else if (stack->end != UNWIND_END_ROOT || stack->count == 1) {
		waits = resolve_frames(sample, stack) < 0;
	}

	if (sample->answer && sample->answer->native_count > 0) {
		copy_agent_frames(sample, stack);
		waits |= resolve_frames(sample, stack) < 0;
	}

	if (waits)
		finish_open_files_early(sample);
	if (waits && may_wait)
		return -EINPROGRESS;

	if (stack->end != UNWIND_END_ROOT && (sample->record->flags & SAMPLE_IN_EXECVE)) {
		stack->count = 0;
		stack->end = UNWIND_END_NO_USER_STACK;
	}
	return 0;
}
