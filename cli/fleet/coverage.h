/* coverage.h - reads when the fleet was recording, and what it lost meanwhile. */
#pragma once

#include "cli/fleet/reading.h"

/* Fills in the profile's origin, covered ranges, losses and damage, for the selected hosts. A time
 * is covered if any of them was recording. */
int fleet_read_coverage(struct fleet_reading *f);
