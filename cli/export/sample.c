/* sample.c - spells out a stored sample as reports see it, for servers that lack its segment. */
#include "cli/export/sample.h"

#include <string.h>

#define WAIT_SAMPLES_MAX (UINT64_C(1) << 24)

struct sample_thread sample_thread(const struct recording_segment *s, uint32_t id)
{
	const struct recording_thread *t = &s->threads[id];
	const char *process = t->process_name ? recording_string(s, t->process_name) : "[unknown]";

	return (struct sample_thread){
		.process_name = process,
		.thread_name = t->thread_name ? recording_string(s, t->thread_name) : process,
		.unit = recording_string(s, t->unit),
		.container = recording_string(s, t->container),
		.pid = t->pid,
		.tid = t->tid,
	};
}

static size_t add_label(struct recording_pair *labels, size_t count, struct recording_pair label)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(labels[i].key, label.key) == 0)
			return count;
	labels[count] = label;
	return count + 1;
}

size_t sample_labels(const struct recording_segment *s, uint32_t set,
                     struct recording_pair ret[static SAMPLE_LABELS_MAX])
{
	size_t count = 0;
	size_t seen = 0;

	for (; set != 0 && seen < SAMPLE_LABELS_MAX; set = s->labels[set].rest, seen++)
		count = add_label(
			ret, count,
			(struct recording_pair){ recording_string(s, s->labels[set].key),
		                                 recording_string(s, s->labels[set].value) });
	for (size_t i = s->header.label_count; i > 0 && count < SAMPLE_LABELS_MAX; i--)
		count = add_label(ret, count, s->header.labels[i - 1]);
	return count;
}

uint64_t sample_interval_ns(const struct recording_segment *s,
                            const struct recording_sample *sample)
{
	return sample->interval_ns ? sample->interval_ns : s->header.period_ns;
}

uint64_t sample_count(const struct recording_segment *s, const struct recording_sample *sample)
{
	uint64_t interval_ns = sample_interval_ns(s, sample);

	if (sample->kind < SAMPLE_WALL_RUNNABLE || interval_ns == 0)
		return 1;

	uint64_t ticks =
		(sample->time_ns + sample->weight_ns) / interval_ns - sample->time_ns / interval_ns;
	return MIN(MAX(ticks, 1), WAIT_SAMPLES_MAX);
}

struct sample_frame sample_frame(const struct recording_segment *s, uint32_t id)
{
	const struct recording_frame *frame = &s->frames[id];
	const struct recording_file *file = &s->files[frame->file];

	/* Only a stack that damage took has no frame. */
	return (struct sample_frame){
		.name = id != 0 ? recording_string(s, frame->name) : "damaged recording",
		.source = recording_string(s, frame->source),
		.path = recording_string(s, file->path),
		.build_id = recording_string(s, file->build_id),
		.content_hash = recording_string(s, file->content_hash),
		.address = frame->address,
		.line = frame->line,
		.kind = id == 0                     ? FRAME_TRUNCATED
		        : frame->kind <= FRAME_JAVA ? frame->kind
		                                    : FRAME_RUNTIME,
		.flags = frame->flags,
	};
}
