/* hotplug.h - tells cheaply when a CPU may have gone offline or come online. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed to begin with. */
struct hotplug_watch {
	uint64_t uevents;
	uint64_t suspended_ns;
	uint64_t checked_ns;
	unsigned checks_left;
};

/* Whether the CPUs need looking at now. It says so twice running, as it takes two readings to
 * see that an event has stopped. */
bool hotplug_is_possible(struct hotplug_watch *watch, uint64_t now_ns);
