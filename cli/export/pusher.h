/* pusher.h - moves batches from the spool to a destination, and the cursor after them. */
#pragma once

#include "cli/export/destination.h"

/* Sends all that there is now, and logs the outcome. */
int pusher_run_once(const struct spool_source *source, struct destination *d,
                    struct progress *progress);

/* Does so at each interval, and retries with back-off. Returns after SIGTERM, which leaves the
 * process ten seconds for a last push. Any other signal may end it at any moment. */
void pusher_run(const struct spool_source *source, struct destination *d, struct progress *progress,
                uint64_t interval_ns);
