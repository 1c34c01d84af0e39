/* choices.c - gathers from a scan the values that the page's filters offer. */
#include "cli/web/choices.h"

#include <errno.h>
#include <string.h>

#include "base/buffer.h"
#include "cli/query/selection.h"

struct ranked_value {
	const char *value;
	json_int_t ns;
};

void choices_release(struct choices *c)
{
	free(c->threads.ns);
	free(c->label_sets.ns);
	*c = (struct choices){ 0 };
}

static bool add_weight(struct choice_weights *weights, size_t id, uint64_t ns)
{
	if (id >= weights->count) {
		if (!ARRAY_RESERVE(weights->ns, weights->capacity, id + 1))
			return false;
		while (weights->count <= id)
			weights->ns[weights->count++] = 0;
	}
	weights->ns[id] += ns;
	return true;
}

int choices_add(struct choices *c, const struct profile_event *event)
{
	if (!add_weight(&c->threads, event->thread, event->value.ns) ||
	    !add_weight(&c->label_sets, event->labels, event->value.ns))
		return -ENOMEM;
	return 0;
}

/* tallies holds, for each selector, an object from its values to their time. */
static void tally(json_t *tallies, const char *selector, const char *value, uint64_t ns)
{
	json_t *values = json_object_get(tallies, selector);
	uint64_t sum_ns = json_member_count(values, value) + ns;

	if (*value && ns)
		json_object_set_new(values, value, json_integer((json_int_t)sum_ns));
}

static void tally_thread(json_t *tallies, const struct profile_thread *thread, uint64_t ns)
{
	char pid[16];

	snprintf(pid, sizeof(pid), "%u", thread->pid);
	tally(tallies, "host", thread->host, ns);
	tally(tallies, "unit", thread->unit, ns);
	tally(tallies, "container", thread->container, ns);
	tally(tallies, "comm", thread->process_name, ns);
	tally(tallies, "pid", thread->pid != 0 ? pid : "", ns);
}

static void tally_labels(json_t *tallies, const struct profile *p, uint32_t set, uint64_t ns)
{
	for (uint32_t id = set; id; id = profile_label(p, id)->rest) {
		const struct profile_label *label = profile_label(p, id);
		CLEANUP(json_decrefp)
		json_t *pair = json_sprintf("%s=%s", label->key, label->value);

		/* A sample's own label hides the host's. */
		if (pair &&
		    strcmp(label_value(p, set, label->key, strlen(label->key)), label->value) == 0)
			tally(tallies, "label", json_string_value(pair), ns);
	}
}

static int busiest_first(const void *left, const void *right)
{
	const struct ranked_value *a = left;
	const struct ranked_value *b = right;

	if (a->ns != b->ns)
		return a->ns > b->ns ? -1 : 1;
	return strcmp(a->value, b->value);
}

static json_t *busiest_values(json_t *values)
{
	CLEANUP(freep)
	struct ranked_value *ranked = calloc(json_object_size(values) + 1, sizeof(*ranked));
	size_t count = 0;
	const char *value;
	json_t *ns;

	if (!ranked)
		return NULL;
	json_object_foreach(values, value, ns)
		ranked[count++] = (struct ranked_value){ value, json_integer_value(ns) };
	qsort(ranked, count, sizeof(*ranked), busiest_first);

	json_t *array = json_array();
	for (size_t i = 0; i < MIN(count, CHOICES_MAX); i++)
		json_array_append_new(array, json_string(ranked[i].value));
	return array;
}

json_t *choices_describe(const struct choices *c, const struct profile *p)
{
	json_t *tallies = json_pack("{s:{}, s:{}, s:{}, s:{}, s:{}, s:{}}", "host", "unit",
	                            "container", "comm", "pid", "label");

	for (uint32_t id = 1; id < c->threads.count; id++)
		tally_thread(tallies, profile_thread(p, id), c->threads.ns[id]);
	for (uint32_t id = 1; id < c->label_sets.count; id++)
		tally_labels(tallies, p, id, c->label_sets.ns[id]);

	for (void *at = json_object_iter(tallies); at; at = json_object_iter_next(tallies, at))
		json_object_iter_set_new(tallies, at, busiest_values(json_object_iter_value(at)));
	return tallies;
}
