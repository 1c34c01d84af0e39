/* steps.h - has the fleet sum the selected samples for each step of a timeline. */
#pragma once

#include "cli/fleet/reading.h"

/* Fills in the steps of the sink's timeline, whose series have their totals. */
int fleet_read_steps(struct fleet_reading *f);
