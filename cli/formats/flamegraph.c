/* flamegraph.c - the flamegraph format: the page of cli/web/ with one profile in it. */
#include "cli/web/flamegraph.h"
#include "cli/formats/format.h"

static int finish(struct rendering *r)
{
	const struct graph graph = { .shown = { .profile = r->profile,
		                                .title = profile_summary(r->profile)->host } };

	return flamegraph_write(&graph, r->out);
}

const struct format format_flamegraph = {
	.name = "flamegraph",
	.extensions = { ".html" },
	.media_type = "text/html; charset=utf-8",
	.finish = finish,
};
