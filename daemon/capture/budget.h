/* budget.h - decides the history's rate from what sampling has cost. */
#pragma once

#include <stdint.h>

/* cost is the share of the machine used at current_hz, and limit the share allowed, 0 for any. */
uint32_t budget_next_frequency(uint32_t current_hz, uint32_t configured_hz, double cost,
                               double limit);
