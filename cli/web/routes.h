/* routes.h - what answers each of the paths that cli/web/server.c lists.
 *
 * Each makes the exchange's reply. One that fails without a reply returns a negative errno. */
#pragma once

#include "cli/web/source.h"

int route_timeline(struct source *source, struct exchange *x);
int route_profile(struct source *source, struct exchange *x);
int route_download(struct source *source, struct exchange *x);
int route_pprof(struct source *source, struct exchange *x);
int route_metrics(struct source *source, struct exchange *x);
