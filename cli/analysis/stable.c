/* stable.c - renames a profile's frames so that they match those of another build. */
#include "cli/analysis/stable.h"

#include <errno.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* A marker, then from min_len of the given characters up to the end of the word. */
struct volatile_part {
	const char *marker;
	const char *characters;
	size_t min_len;
	size_t kept; /* How many bytes of the marker stay. */
};

static const struct volatile_part volatile_parts[] = {
	{ ".isra.", DIGITS, 1, 0 },   { ".constprop.", DIGITS, 1, 0 },
	{ ".part.", DIGITS, 1, 0 },   { ".lto_priv.", DIGITS, 1, 0 },
	{ ".llvm.", DIGITS, 1, 0 },   { ".__uniq.", DIGITS, 1, 0 },
	{ ".cold.", DIGITS, 1, 0 },   { ".cold", "", 0, 0 },
	{ " [clone ]", "", 0, 0 }, /* What the rows above leave of a demangled clone. */
	{ "::h", HEX_DIGITS, 16, 0 }, { "$$Lambda$", DIGITS, 1, sizeof("$$Lambda") - 1 },
	{ "/0x", HEX_DIGITS, 8, 0 },  { ".0x", HEX_DIGITS, 8, 0 },
	{ "+0x", HEX_DIGITS, 1, 0 },
};

static void remove_part(char *name, const struct volatile_part *part)
{
	for (char *found = strstr(name, part->marker); found; found = strstr(found, part->marker)) {
		char *end = found + strlen(part->marker);
		size_t len = strspn(end, part->characters);

		end += len;
		/* Without digits, a dot after it means a package: com.example.cold.Cache. */
		bool word_ends = len ? strchr("./ ]_", *end) : strchr(" ]", *end);
		if (len >= part->min_len && word_ends && found > name)
			memmove(found + part->kept, end, strlen(end) + 1);
		else
			found++;
	}
}

void stable_name(char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(volatile_parts); i++)
		remove_part(name, &volatile_parts[i]);
}

/* 0 when out of memory. */
static uint32_t add_stable_frame(struct profile *to, const struct profile_frame *frame,
                                 const char *process_name)
{
	bool is_renamed = frame->kind == FRAME_PROCESS && process_name;
	bool is_unnamed = frame->flags & FRAME_UNNAMED;
	const char *old_name = is_renamed ? process_name : frame->name;
	static const char unnamed_suffix[] = " (unnamed code)";
	CLEANUP(freep) char *name = malloc(strlen(old_name) + sizeof(unnamed_suffix));
	if (!name)
		return 0;

	memcpy(name, old_name, strlen(old_name) + 1);
	if (frame->kind < FRAME_PROCESS)
		stable_name(name);
	if (is_unnamed && strcmp(name, old_name) != 0)
		memcpy(name + strlen(name), unnamed_suffix, sizeof(unnamed_suffix));
	return profile_add_frame(
		to, &(struct profile_frame){ .name = name, .function = name, .kind = frame->kind });
}

static void copy_summary(const struct profile_summary *from, struct profile *to)
{
	profile_set_origin(to, &(struct recording_header){ .host = from->host,
	                                                   .event = from->event,
	                                                   .period_ns = from->period_ns });
	for (size_t i = 0; i < from->covered_count; i++)
		profile_add_covered(to, from->covered[i]);
	for (size_t i = 0; i < from->loss_count; i++)
		profile_add_loss(to, from->losses[i].name, from->losses[i].count);
	profile_add_damage(to, from->damaged_bytes);
}

int stable_profile(const struct profile *p, const char *process_name, struct profile **ret)
{
	CLEANUP(profile_freep) struct profile *copy = NULL;
	CLEANUP(freep) uint32_t *frames = calloc(profile_frame_count(p), sizeof(*frames));
	CLEANUP(freep) uint32_t *nodes = calloc(profile_node_count(p), sizeof(*nodes));

	if (!frames || !nodes || profile_new(&copy) < 0)
		return -ENOMEM;
	copy_summary(profile_summary(p), copy);

	for (uint32_t id = 1; id < profile_frame_count(p); id++) {
		frames[id] = add_stable_frame(copy, profile_frame(p, id), process_name);
		if (!frames[id])
			return -ENOMEM;
	}
	for (uint32_t id = 1; id < profile_node_count(p); id++) {
		const struct profile_node *node = profile_node(p, id);

		nodes[id] = profile_add_node(copy, nodes[node->parent], frames[node->frame]);
		profile_add_value(copy, nodes[id], node->self);
	}

	int r = profile_finish(copy);
	if (r < 0)
		return r;
	*ret = MOVE_PTR(copy);
	return 0;
}

const char *stable_only_process(const struct profile *p)
{
	uint64_t total_ns = profile_summary(p)->total.ns;

	/* A command often starts in a shell or a wrapper, which may get a sample or two. */
	for (uint32_t id = profile_node(p, 0)->first_child; id;
	     id = profile_node(p, id)->next_sibling)
		if (profile_node(p, id)->total.ns >= total_ns - total_ns / 100)
			return profile_frame(p, profile_node(p, id)->frame)->name;
	return NULL;
}
