/* sideband.h - collects every CPU's side-band records and gives them out in order of time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"
#include "daemon/sampler/sideband_event.h"

struct sideband;
struct workers;

struct sideband_callbacks {
	void (*filling)(void *userdata); /* A ring needs draining. */
	void (*cpu_online)(unsigned cpu, void *userdata);
	void *userdata;
};

/* Logs its failures. */
int sideband_new(struct workers *workers, unsigned possible_cpus,
                 const struct sideband_callbacks *callbacks, struct sideband **ret);
void sideband_free(struct sideband *s);
DEFINE_CLEANUP(struct sideband *, sideband_free)

/* Takes the oldest event not later than until_ns, which must not lie in the future. It is valid
 * until the next call. Costs one comparison when nothing has happened. */
bool sideband_next(struct sideband *s, uint64_t until_ns, struct sideband_event *ret);

/* Call every second or so: finds CPUs that came online, even if only off and on again. */
void sideband_check_cpus(struct sideband *s, uint64_t now_ns);

unsigned sideband_online_cpus(const struct sideband *s);
