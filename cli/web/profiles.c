/* profiles.c - answers the requests for a profile: for the page, as a file, or for a scraper. */
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/parse.h"
#include "cli/analysis/stable.h"
#include "cli/client.h"
#include "cli/fleet/answer.h"
#include "cli/formats/render.h"
#include "cli/web/flamegraph.h"
#include "cli/web/routes.h"

#define PPROF_DEFAULT_SECONDS 30 /* As in Go's net/http/pprof. */
#define PPROF_MAX_SECONDS 300

/* What one side of a graph points to. */
struct selection {
	struct query query;
	struct scan *scan;
	struct profile *stable; /* For a comparison. */
	struct buffer title;
};

static void selection_release(struct selection *s)
{
	profile_free(s->stable);
	scan_free(s->scan);
	query_release(&s->query);
	buffer_release(&s->title);
}

static enum MHD_Result find_baseline(void *found, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
	(void)kind;
	(void)value;
	*(bool *)found |= strncmp(name, BASELINE_PREFIX, strlen(BASELINE_PREFIX)) == 0;
	return MHD_YES;
}

static bool asks_for_baseline(const struct exchange *x)
{
	bool found = false;

	MHD_get_connection_values(x->connection, MHD_GET_ARGUMENT_KIND, find_baseline, &found);
	return found;
}

static int select_side(struct source *source, struct exchange *x, bool baseline,
                       struct selection *s, struct graph_side *ret)
{
	int r = source_read_query(source, x, baseline, &s->query);
	if (r >= 0)
		r = source_scan(source, x, &s->query, NULL, &s->scan);
	if (r < 0)
		return r;

	const struct profile *p = scan_profile(s->scan);
	if (asks_for_baseline(x)) {
		r = stable_profile(p, NULL, &s->stable);
		if (r < 0)
			return r;
		p = s->stable;
	}

	const struct profile_summary *summary = profile_summary(p);
	buffer_printf(&s->title, "%s", summary->host ? summary->host : "");
	for (size_t i = 0; i < s->query.labels.count; i++)
		buffer_printf(&s->title, " %s", s->query.labels.items[i]);

	*ret = (struct graph_side){
		.profile = p,
		.title = (const char *)s->title.data,
		.note = summary->total.count ? NULL : scan_explain_empty(s->scan),
	};
	return 0;
}

/* Whether the baseline leaves out a value of a label that the shown side selects. */
static bool is_the_rest(const struct query *baseline, const struct query *shown)
{
	for (size_t i = 0; i < baseline->labels.count; i++) {
		struct label_pattern rest = label_pattern_parse(baseline->labels.items[i]);
		struct label_pattern wanted = { rest.key, rest.key_len, NULL, false };

		for (size_t j = 0; rest.negated && j < shown->labels.count; j++)
			if (label_patterns_go_together(wanted,
			                               label_pattern_parse(shown->labels.items[j])))
				return true;
	}
	return false;
}

/* Ranges of different lengths, or with gaps, compare by their rates. A canary and the rest compare
 * by their shares. */
static double baseline_scale(const struct graph *graph, bool by_share)
{
	const struct profile_summary *shown = profile_summary(graph->shown.profile);
	const struct profile_summary *baseline = profile_summary(graph->baseline.profile);
	uint64_t shown_ns = by_share ? shown->total.ns : shown->covered_ns;
	uint64_t baseline_ns = by_share ? baseline->total.ns : baseline->covered_ns;

	return shown_ns && baseline_ns ? (double)shown_ns / (double)baseline_ns : 1;
}

static int send_graph(struct source *source, struct exchange *x,
                      int (*write_graph)(const struct graph *, FILE *), const char *media_type)
{
	CLEANUP(selection_release) struct selection shown = { 0 };
	CLEANUP(selection_release) struct selection baseline = { 0 };
	struct graph graph = { 0 };

	int r = select_side(source, x, false, &shown, &graph.shown);
	if (r < 0)
		return r;
	if (asks_for_baseline(x)) {
		r = select_side(source, x, true, &baseline, &graph.baseline);
		if (r < 0)
			return r;
		graph.baseline_scale =
			baseline_scale(&graph, is_the_rest(&baseline.query, &shown.query));
	}

	r = exchange_open_body(x, false);
	if (r >= 0)
		r = write_graph(&graph, x->body);
	return r < 0 ? r : exchange_close_body(x, media_type);
}

int route_profile(struct source *source, struct exchange *x)
{
	return send_graph(source, x, graph_write_json, "application/json");
}

static int send_rendering(struct source *source, struct exchange *x, const struct format *format,
                          const struct query *query)
{
	CLEANUP(render_freep) struct render *render = NULL;

	int r = exchange_open_body(x, true);
	if (r >= 0)
		r = render_new(format, query, x->body, &render);
	if (r >= 0)
		r = source_feed(source, x, render_scan(render));
	if (r < 0)
		return r;
	r = render_finish(render);
	if (r < 0)
		return source_refuse(x, render_scan(render), r);
	return exchange_close_body(x, format->media_type);
}

static int refuse_format(struct exchange *x)
{
	CLEANUP(buffer_release) struct buffer names = { 0 };

	for (const struct format *const *format = formats; *format; format++)
		buffer_printf(&names, "%s%s", names.len ? ", " : "", (*format)->name);
	if (names.failed)
		return -ENOMEM;
	return exchange_refuse(x, MHD_HTTP_BAD_REQUEST, "Give format= one of: %s.",
	                       (char *)names.data);
}

int route_download(struct source *source, struct exchange *x)
{
	CLEANUP(query_release) struct query query = { 0 };
	const char *name = exchange_argument(x, "format");
	const struct format *format = name ? format_by_name(name) : NULL;
	if (!format)
		return refuse_format(x);
	if (source->is_fleet && format->needs_events)
		return exchange_refuse(x, MHD_HTTP_BAD_REQUEST, FLEET_HAS_NO_EVENTS, format->name);

	int r = source_read_query(source, x, false, &query);
	if (r < 0)
		return r;
	if (format == &format_flamegraph)
		r = send_graph(source, x, flamegraph_write, format->media_type);
	else if (asks_for_baseline(x))
		r = exchange_refuse(x, MHD_HTTP_BAD_REQUEST,
		                    "Only format=flamegraph takes a baseline.");
	else
		r = send_rendering(source, x, format, &query);
	if (r < 0)
		return r;

	exchange_add_header(x, MHD_HTTP_HEADER_CONTENT_DISPOSITION,
	                    "attachment; filename=\"profile%s\"", format->extensions[0]);
	return 0;
}

/* Without a daemon, an empty profile would pass for an idle host. */
static int require_daemon(struct exchange *x)
{
	CLEANUP(closep) int fd = client_connect();

	if (fd < 0)
		return exchange_refuse(
			x, MHD_HTTP_SERVICE_UNAVAILABLE,
			"Cannot reach profd: %s. Start it with `systemctl start profd`.",
			strerror(-fd));
	return 0;
}

/* Waits, then reads that time from the history: scrapers cause no sampling of their own. */
int route_pprof(struct source *source, struct exchange *x)
{
	CLEANUP(query_release) struct query query = { 0 };
	struct pollfd stop = { .fd = source->stop_fd, .events = POLLIN };
	const char *text = exchange_argument(x, "seconds");
	uint64_t seconds = PPROF_DEFAULT_SECONDS;

	if (source->path_count || source->is_fleet)
		return exchange_refuse(x, MHD_HTTP_NOT_FOUND,
		                       "This server shows %s. Use /api/download?format=pprof.",
		                       source->is_fleet ? "a fleet" : "recordings");
	if (text && parse_integer(text, 1, PPROF_MAX_SECONDS, &seconds) < 0)
		return exchange_refuse(x, MHD_HTTP_BAD_REQUEST,
		                       "seconds must be a whole number from 1 to %d, not '%s'.",
		                       PPROF_MAX_SECONDS, text);
	if (exchange_argument(x, "since") || exchange_argument(x, "until"))
		return exchange_refuse(x, MHD_HTTP_BAD_REQUEST,
		                       "For a time in the past, use /api/download?format=pprof.");
	int r = source_read_query(source, x, false, &query);
	if (r >= 0)
		r = require_daemon(x);
	if (r < 0)
		return r;

	query.since_ns = clock_ns(CLOCK_REALTIME);
	query.until_ns = query.since_ns + seconds * NS_PER_S;
	if (poll(&stop, 1, (int)seconds * 1000) != 0)
		return exchange_refuse(x, MHD_HTTP_SERVICE_UNAVAILABLE, "The server is stopping.");
	query.now_ns = clock_ns(CLOCK_REALTIME);
	const struct format *pprof = format_by_name("pprof");
	return pprof ? send_rendering(source, x, pprof, &query) : -EOPNOTSUPP;
}
