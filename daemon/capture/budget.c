/* budget.c - decides the history's rate from what sampling has cost. */
#include "daemon/capture/budget.h"

#include "base/macros.h"

uint32_t budget_next_frequency(uint32_t current_hz, uint32_t configured_hz, double cost,
                               double limit)
{
	if (limit <= 0)
		return configured_hz;

	/* Aim under the limit, and rise only from well under it, so that the rate does not swing.
	 */
	if (cost > limit)
		return MAX(1U, (uint32_t)(current_hz * 0.8 * limit / cost));
	if (cost < 0.4 * limit)
		return MIN(configured_hz, current_hz * 2);
	return MIN(configured_hz, current_hz);
}
