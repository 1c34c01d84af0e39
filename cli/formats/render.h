/* render.h - connects a scan to a format.
 *
 *	output_open(path, format->streaming, &output);
 *	render_new(format, &query, output_stream(output), &render);
 *	scan_feed(render_scan(render), bytes, len);     or scan_sources(...)
 *	render_finish(render);
 *	output_commit(output);
 *
 * After a failure of either, scan_error(render_scan(render)) has the message to show. */
#pragma once

#include "cli/formats/format.h"

struct render;

/* The query and out must outlive the render. */
int render_new(const struct format *format, const struct query *q, FILE *out, struct render **ret);
void render_free(struct render *r);
DEFINE_CLEANUP(struct render *, render_free)

struct scan *render_scan(const struct render *r);

/* Finishes the scan, writes the rest and flushes out. */
int render_finish(struct render *r);

/* Writes a finished profile that came from elsewhere. -EOPNOTSUPP if the format needs events. */
int render_profile(const struct format *format, const struct query *q, const struct profile *p,
                   FILE *out);

/* Logs the losses and the gaps. The text format shows these itself; most have no place for them. */
void render_warn_of_missing_data(const struct profile_summary *s);
