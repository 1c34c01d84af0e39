/* encoder.c - turns finished samples into the entries of one segment, naming their frames. */
#include "daemon/capture/encoder.h"

#include <errno.h>
#include <string.h>

#include "base/hash.h"
#include "daemon/agents/agent.h"
#include "daemon/agents/splice.h"
#include "daemon/capture/frames.h"
#include "daemon/index/index.h"
#include "daemon/index/kernel_symbols.h"
#include "daemon/process/cgroups.h"
#include "daemon/process/process.h"
#include "proto/recording_writer.h"

struct encoder {
	struct name_sources sources;
	struct dictionary dictionary;
	struct splice_native natives[SPLICE_FRAMES_MAX];
	struct splice_result spliced;
};

int encoder_new(struct recording_writer *writer, const struct name_sources *sources,
                struct encoder **ret)
{
	struct encoder *e = calloc(1, sizeof(*e));

	if (!e)
		return -ENOMEM;
	e->sources = *sources;
	e->dictionary.writer = writer;
	*ret = e;
	return 0;
}

void encoder_free(struct encoder *e)
{
	free(e);
}

static uint32_t extend(struct encoder *e, uint32_t stack, uint32_t frame)
{
	return recording_writer_stack(e->dictionary.writer, stack, frame);
}

static uint32_t root_for(struct encoder *e, enum unwind_end end)
{
	return truncation_reason(end) ? extend(e, 0, frame_of_truncation(&e->dictionary, end)) : 0;
}

/* Leaves vary far more than their callers, so it is the callers that are remembered whole. */
static uint32_t native_stack(struct encoder *e, const struct sample *sample)
{
	const struct user_stack *stack = sample->stack;
	const struct process *process = sample->process;
	struct dictionary *d = &e->dictionary;

	if (stack->count == 0)
		return root_for(e, stack->end);

	const uint64_t naming[] = { sample->space ? sample->space->version : 0, stack->end,
		                    process->perf_map ? process->serial : 0,
		                    sample->perf_map_version };
	uint64_t key = hash_bytes(stack->pc + 1, (stack->count - 1) * sizeof(stack->pc[0]),
	                          hash_bytes(naming, sizeof(naming), 0));
	uint32_t callers = memo_get(&d->memo, key);

	if (!callers) {
		callers = root_for(e, stack->end);
		for (size_t i = stack->count - 1; i > 0; i--)
			callers = extend(e, callers, frame_of_user_pc(d, sample, stack->pc[i], 0));
		memo_put(&d->memo, key, callers);
	}
	return extend(e, callers, frame_of_user_pc(d, sample, stack->pc[0], 0));
}

static struct splice_native describe_native(const struct sample *sample, size_t i)
{
	struct splice_native native = { .pc = sample->stack->pc[i], .sp = sample->stack->sp[i] };
	const struct mapping *m = address_space_find(sample->space, native.pc);

	if (m && m->binary) {
		struct index_function function =
			index_function(m->binary->index, native.pc - m->bias);

		native.function = function.start + m->bias;
		native.name = function.name;
		native.file = m->binary->id;
	}
	native.jit = m && (!m->file || m->state == MAPPING_GENERATED);
	return native;
}

static uint32_t spliced_frame(struct encoder *e, const struct sample *sample,
                              struct splice_entry entry)
{
	const struct agent_answer *answer = sample->answer;

	if (!entry.is_runtime)
		return frame_of_user_pc(&e->dictionary, sample, e->natives[entry.index].pc,
		                        entry.is_dispatch ? FRAME_DISPATCH : 0);

	bool is_inlined = answer->places[entry.index].flags & SPLICE_FLAG_INLINED;
	return frame_of_runtime(&e->dictionary, sample, &answer->frames[entry.index],
	                        is_inlined ? FRAME_INLINED : 0);
}

static uint32_t spliced_stack(struct encoder *e, const struct sample *sample, size_t native_count)
{
	const struct agent_answer *answer = sample->answer;
	enum unwind_end end = native_count ? sample->stack->end : UNWIND_END_ROOT;
	struct splice_input input = {
		.native = e->natives,
		.native_count = native_count,
		.runtime = answer->places,
		.runtime_count = answer->frame_count,
		.native_truncated = truncation_reason(end) != NULL,
		.runtime_truncated = answer->flags & AGENT_ANSWER_RUNTIME_CUT,
	};
	uint32_t stack = 0;

	for (size_t i = 0; i < native_count; i++)
		e->natives[i] = describe_native(sample, i);
	splice_stacks(&input, &e->spliced);

	if (input.runtime_truncated)
		end = UNWIND_END_TOO_DEEP;
	else if (!input.native_truncated)
		end = UNWIND_END_NO_RULE;
	if (!e->spliced.whole)
		stack = root_for(e, end);
	for (size_t i = e->spliced.count; i-- > 0;)
		stack = extend(e, stack, spliced_frame(e, sample, e->spliced.entries[i]));
	return stack;
}

/* A stack taken in a tracepoint ends in the sampler's own frames. Its program may be too new to
 * have a name. */
static bool is_tracing_frame(const struct kernel_symbols *symbols, uint64_t pc)
{
	const char *name = kernel_symbols_name(symbols, pc);

	return !name || strstr(name, "bpf_") || strstr(name, "__traceiter_");
}

static uint32_t add_kernel_frames(struct encoder *e, const struct sample *sample, uint32_t stack)
{
	struct kernel_symbols *symbols = e->sources.kernel_symbols;
	size_t count = symbols ? sample->record->kernel_frames : 0, first = 0;

	while (sample->wait && first < count &&
	       is_tracing_frame(symbols, sample->kernel_frames[first]))
		first++;
	for (size_t i = count; i-- > first;)
		stack = extend(e, stack,
		               frame_of_kernel_pc(&e->dictionary, symbols,
		                                  sample->kernel_frames[i] - (i > 0)));
	return stack;
}

static uint32_t whole_stack(struct encoder *e, const struct sample *sample)
{
	const struct agent *agent = sample->process->agent;
	bool has_runtime = sample->answer && sample->answer->frame_count > 0;

	if (agent && agent_settings(agent)->cstack == AGENT_CSTACK_NO)
		return has_runtime ? spliced_stack(e, sample, 0) : 0;

	uint32_t stack = has_runtime ? spliced_stack(e, sample, sample->stack->count)
	                             : native_stack(e, sample);
	return add_kernel_frames(e, sample, stack);
}

static uint32_t thread_of(struct encoder *e, const struct sample_record *r)
{
	struct recording_writer *w = e->dictionary.writer;
	struct {
		uint64_t cgroup_id;
		uint32_t pid, tid;
		char names[2][COMM_BYTES];
	} who = { r->cgroup_id, r->pid, r->tid, { "", "" } };

	memcpy(who.names[0], r->process_name, COMM_BYTES);
	memcpy(who.names[1], r->thread_name, COMM_BYTES);
	uint64_t key = hash_bytes(&who, sizeof(who), 0);
	uint32_t id = memo_get(&e->dictionary.memo, key);
	if (id)
		return id;

	struct cgroup_names cgroup = cgroups_find(e->sources.cgroups, r->cgroup_id);
	struct recording_thread thread = {
		.pid = r->pid,
		.tid = r->tid,
		.process_name = recording_writer_string(w, r->process_name,
		                                        strnlen(r->process_name, COMM_BYTES)),
		.thread_name = recording_writer_string(w, r->thread_name,
		                                       strnlen(r->thread_name, COMM_BYTES)),
		.unit = recording_writer_text(w, cgroup.unit),
		.container = recording_writer_text(w, cgroup.container),
	};
	id = recording_writer_thread(w, &thread);
	return cgroups_contain(e->sources.cgroups, r->cgroup_id)
	               ? memo_put(&e->dictionary.memo, key, id)
	               : id;
}

static uint32_t add_labels(struct recording_writer *w, uint32_t set, const char *labels, size_t len)
{
	struct cursor c = cursor_over(labels, len);
	const char *key, *value;

	while (agent_labels_next(&c, &key, &value))
		set = recording_writer_label(w, set, recording_writer_text(w, key),
		                             recording_writer_text(w, value));
	return set;
}

static void add_context(struct recording_writer *w, const struct agent_context *context,
                        struct recording_sample *out)
{
	static const struct recording_span none;
	struct recording_span span;

	out->labels = add_labels(w, out->labels, context->labels, sizeof(context->labels));
	memcpy(span.trace_id, context->trace_id, sizeof(span.trace_id));
	memcpy(span.span_id, context->span_id, sizeof(span.span_id));
	if (memcmp(&span, &none, sizeof(span)) != 0)
		out->span = recording_writer_span(w, &span);
}

void encoder_describe(struct encoder *e, const struct sample *sample, struct recording_sample *out)
{
	struct recording_writer *w = e->dictionary.writer;

	out->thread = thread_of(e, sample->record);
	out->stack = whole_stack(e, sample);
	if (sample->process->agent) {
		const struct agent_settings *settings = agent_settings(sample->process->agent);

		out->labels = add_labels(w, 0, settings->labels, sizeof(settings->labels));
	}
	if (sample->context)
		add_context(w, sample->context, out);
}
