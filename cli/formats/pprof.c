/* pprof.c - writes a gzipped profile.proto.
 *
 * Protocol buffers merge when they are laid end to end. So each sample, location and string is
 * packed as a profile of its own, and the whole is never in memory. */
#include <errno.h>
#include <inttypes.h>
#include <pprof.pb-c.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/buffer.h"
#include "base/string_pool.h"
#include "base/text.h"
#include "cli/formats/format.h"

#define LABELS_MAX 96
#define PENDING_MAX_BYTES (64U << 10)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define ZLIB_MEMORY_LEVEL 8

/* The events that share a stack and all their labels. */
struct group {
	struct recording_span span;
	uint32_t node;
	uint32_t thread;
	uint32_t labels;
	uint32_t kind;
	struct profile_value value; /* All before this is the key. */
};

struct writer {
	const struct rendering *r;
	bool failed;
	z_stream gzip;
	struct buffer pending;
	struct buffer text;
	/* Each gives the ids of the output. Entries are written when they are first used. */
	struct string_pool strings;
	struct interner mappings;  /* Pairs of strings: the path and the build id. */
	struct interner functions; /* Pairs of strings: the name and the source file. */
	uint64_t *locations;       /* By frame id. */
	uint64_t location_count;
};

struct labels {
	Pprof__Label items[LABELS_MAX];
	Pprof__Label *pointers[LABELS_MAX];
	size_t count;
};

static int add_event(struct rendering *r, const struct profile_event *event)
{
	struct interner *groups = r->state;
	struct group key = { .node = event->node,
		             .thread = event->thread,
		             .labels = event->labels,
		             .kind = event->kind };

	if (!groups->items && interner_init(groups, sizeof(key), offsetof(struct group, value)) < 0)
		return -ENOMEM;
	if (event->span)
		key.span = *event->span;

	uint32_t id = interner_add(groups, &key);
	profile_value_add(&((struct group *)groups->items)[id].value, event->value);
	return id != 0 ? 0 : -ENOMEM;
}

static void compress_pending(struct writer *w, int flush)
{
	uint8_t chunk[16384];

	w->gzip.next_in = w->pending.data;
	w->gzip.avail_in = (uInt)MOVE_VALUE(w->pending.len, 0);
	do {
		w->gzip.next_out = chunk;
		w->gzip.avail_out = sizeof(chunk);
		(void)deflate(&w->gzip, flush); /* It fails only on a stream that was misused. */
		fwrite(chunk, 1, sizeof(chunk) - w->gzip.avail_out, w->r->out);
	} while (w->gzip.avail_out == 0);
}

static void emit(struct writer *w, const Pprof__Profile *part)
{
	uint8_t *room = buffer_reserve(&w->pending, pprof__profile__get_packed_size(part));

	if (room)
		w->pending.len += pprof__profile__pack(part, room);
	if (w->pending.len >= PENDING_MAX_BYTES)
		compress_pending(w, Z_NO_FLUSH);
}

/* Emits a profile that has one item in one repeated field. */
#define EMIT_ONE(w, field, pointer)                                                                \
	do {                                                                                       \
		__typeof__(pointer) item_ = (pointer);                                             \
		Pprof__Profile part_ = PPROF__PROFILE__INIT;                                       \
		part_.n_##field = 1;                                                               \
		part_.field = &item_;                                                              \
		emit((w), &part_);                                                                 \
	} while (0)

static int64_t string_id(struct writer *w, const char *s)
{
	size_t known = w->strings.entries.count;

	if (!s || !*s)
		return 0;

	uint32_t id = string_pool_add(&w->strings, s, strlen(s));
	w->failed |= id == 0;
	if (id == known)
		EMIT_ONE(w, string_table, (char *)s);
	return id;
}

/* Whether the pair is new. */
static bool add_pair(struct writer *w, struct interner *pairs, int64_t a, int64_t b, uint64_t *id)
{
	size_t known = pairs->count;

	*id = interner_add(pairs, (const int64_t[]){ a, b });
	w->failed |= *id == 0;
	return *id == known;
}

/* Addresses are the file's own, so every mapping starts at 0 and spans them all. */
static uint64_t mapping_id(struct writer *w, const struct profile_frame *frame)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	if (!*frame->path)
		return 0;
	mapping.filename = string_id(w, frame->path);
	mapping.build_id = string_id(w, frame->build_id);
	mapping.memory_limit = UINT64_MAX;
	mapping.has_functions = true;
	mapping.has_filenames = mapping.has_line_numbers = w->r->query->lines;
	mapping.has_inline_frames = w->r->query->lines;
	if (add_pair(w, &w->mappings, mapping.filename, mapping.build_id, &mapping.id))
		EMIT_ONE(w, mapping, &mapping);
	return mapping.id;
}

/* With no system name, pprof leaves the name alone instead of "demangling" its brackets away. */
static uint64_t function_id(struct writer *w, const struct profile_frame *frame)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name = string_id(w, profile_frame_name(frame, false, &w->text));
	function.filename = string_id(w, frame->source);
	if (add_pair(w, &w->functions, function.name, function.filename, &function.id))
		EMIT_ONE(w, function, &function);
	return function.id;
}

static uint64_t location_id(struct writer *w, uint32_t frame_id)
{
	if (w->locations[frame_id] != 0)
		return w->locations[frame_id];

	const struct profile_frame *frame = profile_frame(w->r->profile, frame_id);
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;
	Pprof__Line *lines[] = { &line };

	line.function_id = function_id(w, frame);
	line.line = frame->line;
	location.id = w->locations[frame_id] = ++w->location_count;
	location.mapping_id = mapping_id(w, frame);
	location.address = location.mapping_id ? frame->address : 0;
	location.n_line = 1;
	location.line = lines;
	EMIT_ONE(w, location, &location);
	return location.id;
}

/* The first value of a key stands. */
static void add_label(struct writer *w, struct labels *labels, const char *key, const char *text,
                      int64_t number)
{
	Pprof__Label label = PPROF__LABEL__INIT;

	if ((!*text && number == 0) || labels->count == LABELS_MAX)
		return;
	label.key = string_id(w, key);
	for (size_t i = 0; i < labels->count; i++)
		if (labels->items[i].key == label.key)
			return;
	label.str = string_id(w, text);
	label.num = number;
	labels->items[labels->count] = label;
	labels->pointers[labels->count] = &labels->items[labels->count];
	labels->count++;
}

static void gather_labels(struct writer *w, const struct group *group, struct labels *labels)
{
	const struct profile *p = w->r->profile;
	const struct profile_thread *thread = profile_thread(p, group->thread);
	char id[2 * sizeof(group->span.trace_id) + 1];

	labels->count = 0;
	add_label(w, labels, "pid", "", thread->pid);
	add_label(w, labels, "tid", "", thread->tid);
	add_label(w, labels, "comm", thread->process_name, 0);
	add_label(w, labels, "thread", thread->thread_name, 0);
	add_label(w, labels, "unit", thread->unit, 0);
	add_label(w, labels, "container", thread->container, 0);
	add_label(w, labels, "host", thread->host, 0);
	if (group->kind != SAMPLE_CPU)
		add_label(w, labels, "state", profile_state_name(group->kind), 0);
	if (memcmp(&group->span, &(struct recording_span){ 0 }, sizeof(group->span)) != 0) {
		text_hex(group->span.trace_id, sizeof(group->span.trace_id), id);
		add_label(w, labels, "trace_id", id, 0);
		text_hex(group->span.span_id, sizeof(group->span.span_id), id);
		add_label(w, labels, "span_id", id, 0);
	}
	for (uint32_t set = group->labels; set != 0; set = profile_label(p, set)->rest)
		add_label(w, labels, profile_label(p, set)->key, profile_label(p, set)->value, 0);
}

static void write_sample(struct writer *w, const struct group *group)
{
	uint32_t frames[PROFILE_DEPTH_MAX];
	uint64_t locations[PROFILE_DEPTH_MAX];
	int64_t values[] = { (int64_t)group->value.count, (int64_t)group->value.ns };
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	struct labels labels;

	/* Going from the root makes the first mapping the program's, as pprof assumes. */
	size_t depth = profile_path(w->r->profile, group->node, frames);
	for (size_t i = 0; i < depth; i++)
		locations[depth - 1 - i] = location_id(w, frames[i]);
	gather_labels(w, group, &labels);

	sample.n_location_id = depth;
	sample.location_id = locations;
	sample.n_value = ARRAY_SIZE(values);
	sample.value = values;
	sample.n_label = labels.count;
	sample.label = labels.pointers;
	EMIT_ONE(w, sample, &sample);
}

static void write_samples(struct writer *w)
{
	const struct interner *groups = w->r->state;
	const struct profile *p = w->r->profile;

	for (size_t id = 1; id < groups->count; id++)
		write_sample(w, interner_item(groups, id));

	/* A profile that came without events has only its tree. */
	for (uint32_t id = 1; groups->count == 0 && id < profile_node_count(p); id++)
		if (profile_node(p, id)->self.count > 0)
			write_sample(w, &(struct group){ .node = id,
			                                 .value = profile_node(p, id)->self });
}

static void write_comments(struct writer *w, const struct profile_summary *summary)
{
	for (size_t i = 0; i < summary->loss_count; i++) {
		Pprof__Profile part = PPROF__PROFILE__INIT;

		w->text.len = 0;
		buffer_printf(&w->text, "lost: %" PRIu64 " %s", summary->losses[i].count,
		              summary->losses[i].name);

		int64_t comment = string_id(w, w->text.failed ? NULL : (char *)w->text.data);
		part.n_comment = 1;
		part.comment = &comment;
		emit(w, &part);
	}
}

static void write_head(struct writer *w)
{
	const struct profile_summary *summary = profile_summary(w->r->profile);
	Pprof__Profile head = PPROF__PROFILE__INIT;
	Pprof__ValueType count = PPROF__VALUE_TYPE__INIT;
	Pprof__ValueType time = PPROF__VALUE_TYPE__INIT;
	Pprof__ValueType *types[] = { &count, &time };

	EMIT_ONE(w, string_table, (char *)"");
	count.type = string_id(w, "samples");
	count.unit = string_id(w, "count");
	time.type = string_id(w, summary->event == RECORDING_WALL ? "wall" : "cpu");
	time.unit = string_id(w, "nanoseconds");

	head.n_sample_type = ARRAY_SIZE(types);
	head.sample_type = types;
	head.period_type = &time;
	head.period = (int64_t)summary->period_ns;
	head.time_nanos = (int64_t)summary->range.begin_ns;
	/* Parca and Pyroscope divide by it. */
	head.duration_nanos = (int64_t)MAX(summary->range.end_ns - summary->range.begin_ns, 1);
	emit(w, &head);
	write_comments(w, summary);
}

static void writer_release(struct writer *w)
{
	deflateEnd(&w->gzip);
	buffer_release(&w->pending);
	buffer_release(&w->text);
	string_pool_release(&w->strings);
	interner_release(&w->mappings);
	interner_release(&w->functions);
	free(w->locations);
}

static int finish(struct rendering *r)
{
	const size_t pair_size = 2 * sizeof(int64_t);
	CLEANUP(writer_release) struct writer w = { .r = r };

	w.locations = calloc(profile_frame_count(r->profile), sizeof(*w.locations));
	if (!w.locations || string_pool_init(&w.strings) < 0 ||
	    interner_init(&w.mappings, pair_size, pair_size) < 0 ||
	    interner_init(&w.functions, pair_size, pair_size) < 0 ||
	    deflateInit2(&w.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
	                 ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;

	write_head(&w);
	write_samples(&w);
	compress_pending(&w, Z_FINISH);
	return w.failed || w.pending.failed || w.text.failed ? -ENOMEM : 0;
}

static void release(void *state)
{
	interner_release(state);
}

const struct format format_pprof = {
	.name = "pprof",
	.extensions = { ".pb.gz", ".pprof" },
	.media_type = "application/octet-stream",
	.binary = true,
	.addresses = true,
	.state_size = sizeof(struct interner),
	.event = add_event,
	.finish = finish,
	.release = release,
};
