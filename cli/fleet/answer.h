/* answer.h - answers a query from the fleet, as a scan of the hosts' histories would.
 *
 * ClickHouse selects and sums the samples. Only one row for each distinct stack comes back. */
#pragma once

#include "cli/fleet/client.h"
#include "cli/query/scan.h"

/* The message for a format that needs events. It takes the format's name. */
#define FLEET_HAS_NO_EVENTS                                                                        \
	"The %s format lists single samples, and the fleet gives only sums. Choose text, "         \
	"collapsed, "                                                                              \
	"flamegraph or pprof, or ask the host itself."

/* Fills the profile, and the sink as its member sums says. If nothing is selected, appends the
 * reason to why_empty. After any failure but -ENOMEM, fleet_error has the message. */
int fleet_answer(struct fleet_client *c, const struct query *q, const struct scan_sink *sink,
                 struct profile *p, struct buffer *why_empty);

/* Whether the server answers, and has the tables. */
int fleet_check(struct fleet_client *c);
