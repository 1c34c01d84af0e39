/* destination.h - the interface behind which each kind of server is one file. */
#pragma once

#include "cli/export/spool.h"
#include "cli/fleet/client.h"

/* It gathers a batch and sends it. After any failure, with http_error(http), it is reset, and is
 * then given the history again from the last saved position. */
struct destination {
	const struct destination_type *type;
	struct http *http;
	uint64_t dropped_samples; /* Of the batch. The pusher clears it. */
};

struct destination_type {
	const char *name;
	/* Before each round of batches. May be NULL. */
	int (*prepare)(struct destination *d, struct progress *progress);
	/* Takes the item's samples from its first to *ret_end: some, if the batch is empty.
	 * Returns 1 if the batch is now full, else 0, or -ENOMEM. */
	int (*add)(struct destination *d, const struct spool_item *item, size_t *ret_end);
	/* Leaves the batch empty. It may save progress, but leaves the position to its caller. */
	int (*send)(struct destination *d, struct progress *progress);
	void (*reset)(struct destination *d);
	void (*free)(struct destination *d);
};

/* Both log their failure. With a cluster, missing tables are made replicated and sharded. */
int clickhouse_destination_new(const struct fleet_options *options, const char *cluster,
                               struct destination **ret);
/* The tenant may be NULL. Samples older than max_age_ns are dropped. */
int pyroscope_destination_new(const struct http_options *options, const char *tenant,
                              uint64_t max_age_ns, struct destination **ret);

static inline void destination_free(struct destination *d)
{
	d->type->free(d);
}
DEFINE_CLEANUP(struct destination *, destination_free)

static inline int destination_save(struct destination *d, const struct progress *progress)
{
	int r = progress_save(progress);

	return r == 0 ? 0
	              : http_fail(d->http, r, "Cannot write the cursor %s: %s. Check its disk.",
	                          progress->path, strerror(-r));
}
