/* flamegraph.c - writes a flame graph as one HTML page that needs no network. */
#include "cli/web/flamegraph.h"

#include "cli/web/page.h"

int flamegraph_write(const struct graph *graph, FILE *out)
{
	fputs(page_html, out);
	fputs("<script type=\"application/json\" id=\"profile-data\">", out);
	int r = graph_write_json(graph, out);
	fputs("</script>\n", out);
	return r;
}
