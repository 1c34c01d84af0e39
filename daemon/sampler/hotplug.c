/* hotplug.c - tells cheaply when a CPU may have gone offline or come online.
 *
 * Hotplug through sysfs sends a uevent, which the kernel counts. A suspend takes CPUs down without
 * one. Whatever else might is found by a look now and then. */
#include "daemon/sampler/hotplug.h"

#include <fcntl.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/io.h"

#define LOOK_ANYWAY_NS (300 * NS_PER_S)
#define SHORTEST_SUSPEND_NS (10 * NS_PER_MS)

static bool uevents_were_sent(struct hotplug_watch *watch)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };

	if (read_file_at(AT_FDCWD, "/sys/kernel/uevent_seqnum", 32, &text) < 0)
		return true;

	uint64_t count = strtoull((const char *)text.data, NULL, 10);
	return MOVE_VALUE(watch->uevents, count) != count;
}

static bool was_suspended(struct hotplug_watch *watch)
{
	uint64_t awake_ns = monotonic_ns();
	uint64_t suspended_ns = clock_ns(CLOCK_BOOTTIME) - awake_ns;

	return (int64_t)(suspended_ns - MOVE_VALUE(watch->suspended_ns, suspended_ns)) >
	       (int64_t)SHORTEST_SUSPEND_NS;
}

bool hotplug_is_possible(struct hotplug_watch *watch, uint64_t now_ns)
{
	bool sent = uevents_were_sent(watch), suspended = was_suspended(watch);

	if (sent || suspended || now_ns - watch->checked_ns > LOOK_ANYWAY_NS)
		watch->checks_left = 2;
	if (watch->checks_left == 0)
		return false;
	watch->checks_left--;
	watch->checked_ns = now_ns;
	return true;
}
