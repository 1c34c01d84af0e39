/* explain.h - finds out why the fleet has no sample for a query. */
#pragma once

#include "cli/fleet/reading.h"

/* Appends the reason, and what there is instead. */
int fleet_explain_empty(struct fleet_reading *f, struct buffer *out);
