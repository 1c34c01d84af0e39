/* conditions.c - says in SQL which rows a query selects, and what each counts for. */
#include "cli/fleet/conditions.h"

#include <inttypes.h>

#include "base/clock.h"
#include "cli/query/selection.h"
#include "proto/recording_writer.h"
#include "proto/target.h"

#define NAMES_MAX 500000
#define COMM_LEN_MAX 15
#define WAIT_SAMPLES_MAX (1 << 24)

/* A wait that stands for others is taken or left whole, like a tick. */
#define IS_CUT "(duration_ns > 0 AND duration_ns >= weight_ns)"

/* A selector that matches the names in one column. */
struct name_selector {
	const char *column;
	const struct query_values *patterns;
	bool (*matches)(const char *pattern, const char *name);
	/* Appends the condition for a pattern without wildcards. */
	void (*append_plain)(struct buffer *sql, const char *column, const char *pattern);
};

struct name_search {
	const struct name_selector *selector;
	struct buffer *list;
	size_t count;
};

static int take_name(void *userdata, struct cursor *row)
{
	struct name_search *search = userdata;
	const struct name_selector *s = search->selector;
	char name[RECORDING_STRING_MAX + 1];

	fleet_read_string(row, name, sizeof(name));
	for (size_t i = 0; i < s->patterns->count && !row->failed; i++) {
		if (s->matches(s->patterns->items[i], name)) {
			buffer_printf(search->list, "%s", search->count++ ? ", " : "");
			fleet_quote(search->list, name);
			break;
		}
	}
	return 0;
}

/* No SQL function is fnmatch, so the names come here to be matched. from is a table and a WHERE. */
static int append_matching(struct fleet_reading *f, const struct name_selector *s,
                           const struct buffer *from, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer sql = { 0 };
	CLEANUP(buffer_release) struct buffer list = { 0 };
	struct name_search search = { s, &list, 0 };

	buffer_printf(&sql, "SELECT %s FROM ", s->column);
	fleet_append(&sql, from);
	buffer_printf(&sql, " GROUP BY %s", s->column);

	int r = fleet_read(f, &sql, "names to match", NAMES_MAX, take_name, &search);
	if (search.count == 0) {
		buffer_printf(out, "(0 = 1)");
		return r;
	}
	buffer_printf(out, "%s IN (", s->column);
	fleet_append(out, &list);
	buffer_printf(out, ")");
	return r;
}

static void append_equal(struct buffer *sql, const char *column, const char *name)
{
	buffer_printf(sql, "%s = ", column);
	fleet_quote(sql, name);
}

static void append_plain_comm(struct buffer *sql, const char *column, const char *pattern)
{
	char cut[COMM_LEN_MAX + 1];

	append_equal(sql, column, pattern);
	if (snprintf(cut, sizeof(cut), "%s", pattern) > COMM_LEN_MAX) {
		buffer_printf(sql, " OR ");
		append_equal(sql, column, cut);
	}
}

static void append_plain_unit(struct buffer *sql, const char *column, const char *pattern)
{
	static const char *const suffixes[] = { "", ".service", ".scope" };
	char name[RECORDING_STRING_MAX + sizeof(".service")];

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		snprintf(name, sizeof(name), "%s%s", pattern, suffixes[i]);
		buffer_printf(sql, "%s", i ? " OR " : "");
		append_equal(sql, column, name);
	}
}

static void append_plain_container(struct buffer *sql, const char *column, const char *pattern)
{
	buffer_printf(sql, "substring(%s, 1, %zu) = ", column, strlen(pattern));
	fleet_quote(sql, pattern);
}

static bool has_wildcards(const struct query_values *patterns)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (strpbrk(patterns->items[i], "*?["))
			return true;
	return false;
}

static int append_names(struct fleet_reading *f, const struct name_selector *s)
{
	CLEANUP(buffer_release) struct buffer from = { 0 };

	if (has_wildcards(s->patterns)) {
		buffer_printf(&from, "sample_rows WHERE ");
		fleet_append(&from, &f->in_range);
		return append_matching(f, s, &from, &f->selected);
	}
	for (size_t i = 0; i < s->patterns->count; i++) {
		buffer_printf(&f->selected, "%s", i ? " OR " : "");
		s->append_plain(&f->selected, s->column, s->patterns->items[i]);
	}
	return 0;
}

/* Any one of the selectors, which share their patterns, has to hold. */
static int require_names(struct fleet_reading *f, const struct name_selector *selectors,
                         size_t count)
{
	int r = 0;

	if (selectors->patterns->count == 0)
		return 0;
	for (size_t i = 0; i < count && r == 0; i++) {
		buffer_printf(&f->selected, "%s", i ? " OR " : " AND (");
		r = append_names(f, &selectors[i]);
	}
	buffer_printf(&f->selected, ")");
	return r;
}

static void require_one_of(struct buffer *sql, const char *column,
                           const struct query_values *values, bool are_numbers)
{
	if (values->count == 0)
		return;
	buffer_printf(sql, " AND %s IN (", column);
	for (size_t i = 0; i < values->count; i++) {
		buffer_printf(sql, "%s", i ? ", " : "");
		if (are_numbers)
			buffer_printf(sql, "%s", values->items[i]);
		else
			fleet_quote(sql, values->items[i]);
	}
	buffer_printf(sql, ")");
}

/* A key that is absent has the index 0, and so the value ''. */
static void append_label_value(struct buffer *sql, struct label_pattern label)
{
	char key[RECORDING_STRING_MAX + 1];

	snprintf(key, sizeof(key), "%.*s", (int)label.key_len, label.key);
	buffer_printf(sql, "label_values[indexOf(label_keys, ");
	fleet_quote(sql, key);
	buffer_printf(sql, ")]");
}

static void require_label(struct buffer *sql, const struct query_values *patterns, size_t first)
{
	struct label_pattern label = label_pattern_parse(patterns->items[first]);

	for (size_t i = 0; i < first; i++)
		if (label_patterns_go_together(label, label_pattern_parse(patterns->items[i])))
			return;

	buffer_printf(sql, " AND ");
	append_label_value(sql, label);
	buffer_printf(sql, " %s (", label.negated ? "NOT IN" : "IN");
	for (size_t i = first; i < patterns->count; i++) {
		struct label_pattern other = label_pattern_parse(patterns->items[i]);

		if (label_patterns_go_together(label, other)) {
			buffer_printf(sql, "%s", i > first ? ", " : "");
			fleet_quote(sql, other.value);
		}
	}
	buffer_printf(sql, ")");
}

static void append_ticks_in_range(const struct fleet_reading *f, struct buffer *sql)
{
	buffer_printf(sql,
	              "slot >= toDateTime(%" PRIu64 ") AND slot <= toDateTime(%" PRIu64
	              ") AND time_ns >= %" PRIu64 " AND time_ns < %" PRIu64,
	              fleet_slot_of(f->range.begin_ns), fleet_slot_of(f->range.end_ns),
	              f->range.begin_ns, f->range.end_ns);
}

static void make_in_range(struct fleet_reading *f)
{
	const struct profile_range range = f->range;

	if (!f->wall) {
		buffer_printf(&f->in_range, "kind <= %d AND (kind = %d OR event = %d) AND ",
		              SAMPLE_WALL_RUNNING, SAMPLE_CPU, RECORDING_WALL);
		append_ticks_in_range(f, &f->in_range);
		return;
	}
	/* A wait is in the slot of its end, however long after the range that was. */
	buffer_printf(&f->in_range,
	              "kind >= %d AND kind <= %d AND slot >= toDateTime(%" PRIu64
	              ") AND (kind > %d OR slot <= toDateTime(%" PRIu64 ")) AND time_ns < %" PRIu64
	              " AND (time_ns >= %" PRIu64 " OR (" IS_CUT
	              " AND time_ns + duration_ns > %" PRIu64 "))",
	              SAMPLE_WALL_RUNNING, SAMPLE_WALL_BLOCKED, fleet_slot_of(range.begin_ns),
	              SAMPLE_WALL_RUNNING, fleet_slot_of(range.end_ns), range.end_ns,
	              range.begin_ns, range.begin_ns);
}

/* The hosts come from the table of blocks, which is far smaller, and has the idle ones too. */
static int make_hosts(struct fleet_reading *f)
{
	const struct name_selector hosts = { "host", &f->query->hosts, selection_host_matches,
		                             NULL };
	CLEANUP(buffer_release) struct buffer from = { 0 };

	if (hosts.patterns->count == 0) {
		buffer_printf(&f->hosts, "(1 = 1)");
		return 0;
	}
	buffer_printf(&from, "blocks WHERE slot >= toDateTime(%" PRIu64 ")",
	              fleet_slot_of(f->range.begin_ns - MIN(f->range.begin_ns, FLEET_SLOT_NS)));
	if (!f->wall)
		buffer_printf(&from, " AND slot <= toDateTime(%" PRIu64 ")",
		              fleet_slot_of(f->range.end_ns + FLEET_SLOT_NS));
	return append_matching(f, &hosts, &from, &f->hosts);
}

static void require_busy_thread(struct fleet_reading *f)
{
	buffer_printf(&f->selected,
	              " AND (host, pid, tid) GLOBAL IN (SELECT host, pid, tid FROM sample_rows "
	              "WHERE kind <= %d AND ",
	              SAMPLE_WALL_RUNNING);
	append_ticks_in_range(f, &f->selected);
	buffer_printf(&f->selected, " AND ");
	fleet_append(&f->selected, &f->hosts);
	buffer_printf(&f->selected, " GROUP BY host, pid, tid)");
}

int fleet_make_conditions(struct fleet_reading *f)
{
	const struct query *q = f->query;
	const struct name_selector unit = { "unit", &q->units, target_unit_matches,
		                            append_plain_unit };
	const struct name_selector container = { "container", &q->containers,
		                                 target_container_matches, append_plain_container };
	const struct name_selector comms[] = {
		{ "process", &q->comms, target_comm_matches, append_plain_comm },
		{ "thread", &q->comms, target_comm_matches, append_plain_comm },
	};

	make_in_range(f);
	int r = make_hosts(f);
	fleet_append(&f->selected, &f->in_range);
	buffer_printf(&f->selected, " AND " FLEET_NOT_VOIDED " AND ");
	fleet_append(&f->selected, &f->hosts);
	if (r == 0)
		r = require_names(f, &unit, 1);
	if (r == 0)
		r = require_names(f, &container, 1);
	if (r == 0)
		r = require_names(f, comms, ARRAY_SIZE(comms));

	require_one_of(&f->selected, "pid", &q->pids, true);
	require_one_of(&f->selected, "tid", &q->tids, true);
	require_one_of(&f->selected, "trace_id", &q->trace_ids, false);
	for (size_t i = 0; i < q->labels.count; i++)
		require_label(&f->selected, &q->labels, i);
	if (q->hide_idle && f->wall)
		require_busy_thread(f);
	return r;
}

void fleet_append_cuts(const struct fleet_reading *f, struct buffer *sql)
{
	buffer_printf(sql,
	              "WITH greatest(toInt64(time_ns), toInt64(%" PRIu64 ")) AS cut_time, "
	              "if(" IS_CUT ", least(toInt64(time_ns + duration_ns), toInt64(%" PRIu64
	              ")) - cut_time, toInt64(duration_ns)) AS cut_duration, ",
	              f->range.begin_ns, f->range.end_ns);
	/* A wait counts the ticks of the host's monotonic clock that fall within it. */
	buffer_printf(sql,
	              "if(" IS_CUT ", least(toInt64(weight_ns), cut_duration), toInt64(weight_ns)) "
	              "AS cut_weight, greatest(toInt64(interval_ns), toInt64(1)) AS tick, "
	              "if(kind < %d OR interval_ns = 0, toInt64(1), least(toInt64(%d), "
	              "greatest(toInt64(1), intDiv(cut_time - wall_offset_ns + cut_weight, tick) - "
	              "intDiv(cut_time - wall_offset_ns, tick)))) AS cut_count ",
	              SAMPLE_WALL_RUNNABLE, WAIT_SAMPLES_MAX);
}
