/* sample.c - reads the sampler's record of one sample. */
#include "daemon/pipeline/sample.h"

#include "base/cursor.h"

bool sample_parse(struct sample *sample, const void *record, size_t len)
{
	struct cursor c = cursor_over(record, len);
	const struct sample_record *r = (const void *)cursor_take(&c, sizeof(*r));

	if (!r || r->user_frames > UNWIND_MAX_FRAMES || r->end >= UNWIND_ENDS)
		return false;

	size_t frame_bytes = sizeof(__u64) * (r->flags & SAMPLE_HAS_SP ? 2 : 1);
	sample->record = r;
	sample->wait =
		r->role != ROLE_TICK ? (const void *)cursor_take(&c, sizeof(*sample->wait)) : NULL;
	sample->context = r->flags & SAMPLE_HAS_CONTEXT
	                          ? (const void *)cursor_take(&c, sizeof(*sample->context))
	                          : NULL;
	sample->kernel_frames = (const void *)cursor_take(&c, r->kernel_frames * sizeof(__u64));
	sample->user_words = (const void *)cursor_take(&c, r->user_frames * frame_bytes);
	sample->resume = r->end == UNWIND_END_MISS
	                         ? (const void *)cursor_take(&c, sizeof(*sample->resume))
	                         : NULL;
	return !c.failed;
}
