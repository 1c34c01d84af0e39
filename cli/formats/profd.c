/* profd.c - writes the selected samples as a recording again, with only the entries they use. */
#include <errno.h>

#include "cli/formats/format.h"
#include "proto/recording_writer.h"

/* For each id of the segment being read, its id in the one being written, or 0. */
struct id_map {
	uint32_t *ids;
	size_t count;
	size_t capacity;
};

struct copy {
	struct recording_writer *writer;
	uint64_t source_id;
	const struct recording_segment *source;
	struct id_map frames, stacks, threads, labels;
	struct id_map chain; /* Room for the ids on the way from any entry to its root. */
	struct buffer bytes;
};

static bool extend(struct id_map *map, size_t count)
{
	return ARRAY_EXTEND(map->ids, map->count, map->capacity, count);
}

static uint32_t copy_string(struct copy *c, uint32_t id)
{
	return recording_writer_text(c->writer, recording_string(c->source, id));
}

static uint32_t copy_file(struct copy *c, uint32_t id)
{
	struct recording_file file = c->source->files[id];

	if (id == 0)
		return 0;
	file.path = copy_string(c, file.path);
	file.build_id = copy_string(c, file.build_id);
	file.content_hash = copy_string(c, file.content_hash);
	return recording_writer_file(c->writer, &file);
}

static uint32_t copy_frame(struct copy *c, uint32_t id)
{
	if (id != 0 && c->frames.ids[id] == 0) {
		struct recording_frame frame = c->source->frames[id];

		frame.name = copy_string(c, frame.name);
		frame.source = copy_string(c, frame.source);
		frame.file = copy_file(c, frame.file);
		c->frames.ids[id] = recording_writer_frame(c->writer, &frame);
	}
	return c->frames.ids[id];
}

static uint32_t copy_stack(struct copy *c, uint32_t id)
{
	const struct recording_stack *stacks = c->source->stacks;
	size_t depth = 0;

	for (; id != 0 && c->stacks.ids[id] == 0; id = stacks[id].caller)
		c->chain.ids[depth++] = id;

	uint32_t copied = c->stacks.ids[id];
	while (depth > 0) {
		id = c->chain.ids[--depth];
		copied = recording_writer_stack(c->writer, copied, copy_frame(c, stacks[id].frame));
		c->stacks.ids[id] = copied;
	}
	return copied;
}

static uint32_t copy_leaf(struct copy *c, uint32_t id)
{
	const struct recording_stack *stacks = c->source->stacks;

	while (id != 0 && (c->source->frames[stacks[id].frame].flags & FRAME_DISPATCH))
		id = stacks[id].caller;
	return id != 0 ? recording_writer_stack(c->writer, 0, copy_frame(c, stacks[id].frame)) : 0;
}

static uint32_t copy_labels(struct copy *c, uint32_t id)
{
	const struct recording_label *labels = c->source->labels;
	size_t depth = 0;

	for (; id != 0 && c->labels.ids[id] == 0; id = labels[id].rest)
		c->chain.ids[depth++] = id;

	uint32_t copied = c->labels.ids[id];
	while (depth > 0) {
		id = c->chain.ids[--depth];

		uint32_t key = copy_string(c, labels[id].key);
		copied = recording_writer_label(c->writer, copied, key,
		                                copy_string(c, labels[id].value));
		c->labels.ids[id] = copied;
	}
	return copied;
}

static uint32_t copy_thread(struct copy *c, uint32_t id)
{
	if (id != 0 && c->threads.ids[id] == 0) {
		struct recording_thread thread = c->source->threads[id];

		thread.process_name = copy_string(c, thread.process_name);
		thread.thread_name = copy_string(c, thread.thread_name);
		thread.unit = copy_string(c, thread.unit);
		thread.container = copy_string(c, thread.container);
		c->threads.ids[id] = recording_writer_thread(c->writer, &thread);
	}
	return c->threads.ids[id];
}

static void copy_sample(struct copy *c, struct recording_sample sample, bool leaf)
{
	uint32_t (*copy_frames)(struct copy *, uint32_t) = leaf ? copy_leaf : copy_stack;

	sample.thread = copy_thread(c, sample.thread);
	sample.stack = copy_frames(c, sample.stack);
	sample.labels = copy_labels(c, sample.labels);
	sample.waker_thread = copy_thread(c, sample.waker_thread);
	sample.waker_stack = copy_frames(c, sample.waker_stack);
	if (sample.span != 0)
		sample.span = recording_writer_span(c->writer, &c->source->spans[sample.span]);
	recording_writer_sample(c->writer, &sample);
}

static int follow_source(struct copy *c, const struct recording_block *block)
{
	const struct recording_segment *s = block->segment;

	/* The block that started this segment may have been outside the range. */
	if (!c->writer || block->starts_segment || s->id != c->source_id) {
		recording_writer_free(MOVE_PTR(c->writer));
		if (recording_writer_new(&s->header, &c->writer) < 0)
			return -ENOMEM;
		c->frames.count = c->stacks.count = c->threads.count = c->labels.count = 0;
	}
	c->source = s;
	c->source_id = s->id;
	if (!extend(&c->frames, s->frame_count) || !extend(&c->stacks, s->stack_count) ||
	    !extend(&c->threads, s->thread_count) || !extend(&c->labels, s->label_count) ||
	    !extend(&c->chain, MAX(s->stack_count, s->label_count)))
		return -ENOMEM;
	return 0;
}

static int flush(struct rendering *r, const struct recording_interval *interval)
{
	struct copy *c = r->state;

	c->bytes.len = 0;
	int result = recording_writer_flush_interval(c->writer, interval, &c->bytes);
	if (result == 0)
		fwrite(c->bytes.data, 1, c->bytes.len, r->out);
	return result;
}

static int write_block(struct rendering *r, const struct recording_block *block)
{
	struct copy *c = r->state;

	if (follow_source(c, block) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < block->sample_count; i++)
		copy_sample(c, block->samples[i], r->query->leaf);
	for (size_t i = 0; i < block->loss_count; i++)
		recording_writer_loss(c->writer, recording_string(c->source, block->losses[i].name),
		                      block->losses[i].count);
	return flush(r, &block->interval);
}

/* An empty result is still a recording, and a copy does not hide the damage of its source. */
static int finish(struct rendering *r)
{
	const struct profile_summary *summary = profile_summary(r->profile);
	const struct recording_header header = { .event = summary->event,
		                                 .period_ns = summary->period_ns };
	struct copy *c = r->state;

	if (c->writer && summary->damaged_bytes == 0)
		return 0;
	if (!c->writer && recording_writer_new(&header, &c->writer) < 0)
		return -ENOMEM;
	recording_writer_loss(c->writer, "damaged_bytes", summary->damaged_bytes);
	return flush(r, &(struct recording_interval){ .wall_offset_ns =
	                                                      (int64_t)summary->range.end_ns });
}

static void release(void *state)
{
	struct copy *c = state;

	recording_writer_free(c->writer);
	free(c->frames.ids);
	free(c->stacks.ids);
	free(c->threads.ids);
	free(c->labels.ids);
	free(c->chain.ids);
	buffer_release(&c->bytes);
}

const struct format format_profd = {
	.name = "profd",
	.extensions = { ".profd" },
	.media_type = "application/octet-stream",
	.binary = true,
	.all_kinds = true,
	.needs_events = true,
	.state_size = sizeof(struct copy),
	.block = write_block,
	.finish = finish,
	.release = release,
};
