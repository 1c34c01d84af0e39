/* dictionary.c - names frames and stacks by their content, so that all hosts share their rows.
 *
 * The ids are stored. Computing them in another way is harmless, but stores everything twice. */
#include "cli/export/dictionary.h"

#include <errno.h>
#include <gcrypt.h>
#include <xxhash.h>

#include "base/map.h"
#include "cli/export/sample.h"

/* As in a report, deeper stacks lose their inner frames. */
#define DEPTH_MAX 4096
/* Beyond this many ids, all are forgotten and sent again as they come up. */
#define REMEMBERED_MAX 300000

/* The top bits of a stack's id come from its outermost frames alone. The stacks of one program
 * then lie together in the table, and a query for them reads few granules. */
#define FAMILY_DEPTH 6
#define FAMILY_MASK (~UINT64_C(0) << 52)

/* In both, an id of 0 has not been worked out yet. */
struct frame_memo {
	uint64_t id[2]; /* With its address, and without. */
};

struct stack_memo {
	uint64_t id; /* As a caller. */
	uint32_t depth;
	uint32_t kept; /* Itself, or its ancestor at DEPTH_MAX. */
};

struct dictionary {
	struct rows *frame_rows;
	struct rows *stack_rows;
	struct map days; /* By id: the latest day that it was added for, plus 1. */

	const struct recording_segment *segment;
	struct frame_memo *frames;
	size_t frame_count, frame_capacity;
	struct stack_memo *stacks;
	size_t stack_count, stack_capacity;
	uint32_t *chain; /* Room for the way from any stack to its root. */
	size_t chain_capacity;
};

int dictionary_new(struct rows *frames, struct rows *stacks, struct dictionary **ret)
{
	struct dictionary *d = gcry_check_version(NULL) ? malloc(sizeof(*d)) : NULL;

	if (!d)
		return -ENOMEM;
	*d = (struct dictionary){ .frame_rows = frames, .stack_rows = stacks };
	*ret = d;
	return 0;
}

void dictionary_free(struct dictionary *d)
{
	if (!d)
		return;
	map_release(&d->days);
	free(d->frames);
	free(d->stacks);
	free(d->chain);
	free(d);
}

int dictionary_begin_block(struct dictionary *d, const struct recording_block *block)
{
	const struct recording_segment *s = block->segment;

	d->segment = s;
	if (block->starts_segment)
		d->frame_count = d->stack_count = 0;
	if (!ARRAY_EXTEND(d->frames, d->frame_count, d->frame_capacity, s->frame_count) ||
	    !ARRAY_EXTEND(d->stacks, d->stack_count, d->stack_capacity, s->stack_count) ||
	    !ARRAY_RESERVE(d->chain, d->chain_capacity, s->stack_count))
		return -ENOMEM;
	return 0;
}

void dictionary_forget(struct dictionary *d)
{
	map_release(&d->days);
}

/* If there is no memory to remember it, the row is merely added again. */
static bool needs_row(struct dictionary *d, uint64_t id, uint16_t day)
{
	if ((uintptr_t)map_get(&d->days, id) > day)
		return false;
	if (d->days.count >= REMEMBERED_MAX)
		dictionary_forget(d);
	(void)map_put(&d->days, id,
	              (void *)((uintptr_t)day + 1)); /* NOLINT(performance-no-int-to-ptr) */
	return true;
}

static struct sample_frame describe(const struct dictionary *d, uint32_t id, bool bare)
{
	struct sample_frame frame = sample_frame(d->segment, id);

	frame.address = bare ? 0 : frame.address;
	return frame;
}

/* SHA-256, because a program chooses its own names, and must not be able to take the id of
 * another's frame. */
static uint64_t frame_id(struct dictionary *d, uint32_t id, bool bare)
{
	uint64_t *memo = &d->frames[id].id[bare];

	if (*memo != 0)
		return *memo;

	struct sample_frame f = describe(d, id, bare);
	const char *texts[] = { f.name, f.source, f.path, f.build_id, f.content_hash };
	uint64_t numbers[] = { f.address, f.line, f.kind, f.flags };
	gcry_buffer_t parts[ARRAY_SIZE(texts) + 1] = { { .data = numbers,
		                                         .len = sizeof(numbers) } };
	uint64_t digest[4] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		parts[i + 1] =
			(gcry_buffer_t){ .data = (char *)texts[i], .len = strlen(texts[i]) + 1 };
	(void)gcry_md_hash_buffers(GCRY_MD_SHA256, 0, digest, parts, ARRAY_SIZE(parts));
	return *memo = MAX(digest[0], 1);
}

static uint64_t add_frame(struct dictionary *d, uint32_t id, bool bare, uint16_t day)
{
	uint64_t content_id = frame_id(d, id, bare);
	struct rows *rows = d->frame_rows;

	if (!needs_row(d, content_id, day))
		return content_id;

	struct sample_frame frame = describe(d, id, bare);
	rows_number(rows, content_id);
	rows_number(rows, day);
	rows_text(rows, frame.name);
	rows_text(rows, frame.source);
	rows_text(rows, frame.path);
	rows_text(rows, frame.build_id);
	rows_text(rows, frame.content_hash);
	rows_number(rows, frame.address);
	rows_number(rows, frame.line);
	rows_number(rows, frame.kind);
	rows_number(rows, frame.flags);
	return content_id;
}

static uint64_t extend(const struct stack_memo *caller, uint64_t frame)
{
	uint64_t pair[] = { caller->id, frame };
	uint64_t id = XXH3_64bits(pair, sizeof(pair));

	if (caller->depth >= FAMILY_DEPTH)
		id = (caller->id & FAMILY_MASK) | (id & ~FAMILY_MASK);
	return MAX(id, 1);
}

static void work_out(struct dictionary *d, uint32_t id)
{
	const struct recording_stack *stacks = d->segment->stacks;
	size_t depth = 0;

	for (; id != 0 && d->stacks[id].id == 0; id = stacks[id].caller)
		d->chain[depth++] = id;
	while (depth > 0) {
		const struct stack_memo caller = d->stacks[id];

		id = d->chain[--depth];
		d->stacks[id] = caller;
		if (caller.depth < DEPTH_MAX)
			d->stacks[id] =
				(struct stack_memo){ extend(&caller,
				                            frame_id(d, stacks[id].frame, false)),
				                     caller.depth + 1, id };
	}
}

struct dictionary_stack dictionary_stack(struct dictionary *d, uint32_t stack, uint16_t day)
{
	const struct recording_stack *stacks = d->segment->stacks;

	if (stack == 0)
		return (struct dictionary_stack){ 0 };
	work_out(d, stack);

	/* Each instruction of a function would make a stack of its own. An unnamed frame keeps its
	 * address, by which a debug file may name it later. */
	const struct recording_stack *leaf = &stacks[d->stacks[stack].kept];
	const struct recording_frame *frame = &d->segment->frames[leaf->frame];
	bool bare = frame->kind == FRAME_NATIVE && !(frame->flags & FRAME_UNNAMED);
	struct dictionary_stack result = {
		.id = extend(&d->stacks[leaf->caller], frame_id(d, leaf->frame, bare)),
		.address = bare ? frame->address : 0,
	};
	if (!needs_row(d, result.id, day))
		return result;

	size_t depth = 0;
	for (uint32_t id = leaf->caller; id != 0; id = stacks[id].caller)
		d->chain[depth++] = stacks[id].frame;
	rows_number(d->stack_rows, result.id);
	rows_number(d->stack_rows, day);
	while (depth > 0)
		rows_number(d->stack_rows, add_frame(d, d->chain[--depth], false, day));
	rows_number(d->stack_rows, add_frame(d, leaf->frame, bare, day));
	rows_end_array(d->stack_rows);
	return result;
}
