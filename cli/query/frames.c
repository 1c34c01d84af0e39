/* frames.c - turns each frame of a segment into the frames that a profile shows for it. */
#include "cli/query/frames.h"

#include <errno.h>

#include "base/buffer.h"

/* A range of the ids in struct frames. */
struct memo {
	uint32_t first;
	uint16_t count;
	bool known;
};

struct frames {
	const struct query *query;
	struct profile *profile;
	bool addresses;
	bool failed;

	const struct recording_segment *segment;
	struct memo *memos;
	size_t memo_count;
	size_t memo_capacity;
	uint32_t *ids;
	size_t id_count;
	size_t id_capacity;
};

int frames_new(const struct query *q, struct profile *p, bool addresses, struct frames **ret)
{
	struct frames *f = malloc(sizeof(*f));

	if (!f)
		return -ENOMEM;
	*f = (struct frames){ .query = q, .profile = p, .addresses = addresses };
	*ret = f;
	return 0;
}

void frames_free(struct frames *f)
{
	if (!f)
		return;
	free(f->memos);
	free(f->ids);
	free(f);
}

int frames_begin_block(struct frames *f, const struct recording_block *block)
{
	f->segment = block->segment;
	if (block->starts_segment)
		f->memo_count = f->id_count = 0;
	if (f->failed || !ARRAY_RESERVE(f->ids, f->id_capacity, 1) ||
	    !ARRAY_EXTEND(f->memos, f->memo_count, f->memo_capacity, f->segment->frame_count))
		return -ENOMEM;
	return 0;
}

/* Drops the detail that was not asked for, so that frames which look alike are one. */
static void show(struct frames *f, struct profile_frame frame)
{
	bool lines = f->query->lines;

	frame.name = profile_add_frame_name(f->profile, &frame, lines);
	if (!f->addresses) {
		frame.path = frame.build_id = NULL;
		frame.address = 0;
		frame.line = lines ? frame.line : 0;
		frame.flags &= lines ? FRAME_UNNAMED | FRAME_INLINED : FRAME_UNNAMED;
	}
	if (ARRAY_RESERVE(f->ids, f->id_capacity, f->id_count + 1))
		f->ids[f->id_count++] = profile_add_frame(f->profile, &frame);
	else
		f->failed = true;
}

static void translate(struct frames *f, uint32_t id)
{
	const struct recording_segment *s = f->segment;
	const struct recording_frame *stored = &s->frames[id];
	const struct recording_file *file = &s->files[stored->file];
	struct profile_frame frame = {
		.function = recording_string(s, stored->name),
		.source = recording_string(s, stored->source),
		.path = recording_string(s, file->path),
		.build_id = recording_string(s, file->build_id),
		.address = stored->address,
		.line = stored->line,
		/* A kind from a later version must not pass for a process or a group. */
		.kind = stored->kind <= FRAME_JAVA ? stored->kind : FRAME_RUNTIME,
		.flags = stored->flags,
	};

	/* Only a stack that damage took has no frame, and it has no caller either. */
	if (id == 0)
		show(f, (struct profile_frame){ .function = "damaged recording",
		                                .kind = FRAME_TRUNCATED });
	else if (f->query->native || !(stored->flags & FRAME_DISPATCH))
		show(f, frame);
}

struct frame_list frames_shown(struct frames *f, uint32_t id)
{
	struct memo *memo = &f->memos[id];

	if (!memo->known) {
		size_t first = f->id_count;

		translate(f, id);
		*memo = (struct memo){ (uint32_t)first, (uint16_t)(f->id_count - first), true };
	}
	return (struct frame_list){ f->ids + memo->first, memo->count };
}
