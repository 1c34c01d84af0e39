/* dictionary.h - rebuilds a segment's dictionaries from the fleet's rows, so that the code which
 * names and places local samples does the same for the fleet's.
 *
 * Failure to allocate sticks: after it ids are 0, and fleet_dictionary_fetch returns -ENOMEM. */
#pragma once

#include "cli/fleet/reading.h"

struct fleet_dictionary;

int fleet_dictionary_new(struct fleet_dictionary **ret);
void fleet_dictionary_free(struct fleet_dictionary *d);
DEFINE_CLEANUP(struct fleet_dictionary *, fleet_dictionary_free)

/* Reads a String column, and gives its id. */
uint32_t fleet_dictionary_read_string(struct fleet_dictionary *d, struct cursor *row);

/* Threads of different hosts get different ids. */
uint32_t fleet_dictionary_thread(struct fleet_dictionary *d, struct recording_thread thread,
                                 uint32_t host);
uint32_t fleet_dictionary_label(struct fleet_dictionary *d, struct recording_label label);

/* Notes that a stack is needed, and gives a ticket for it. */
uint32_t fleet_dictionary_want_stack(struct fleet_dictionary *d, uint64_t id);

/* Gets the stacks that were wanted, and their frames. */
int fleet_dictionary_fetch(struct fleet_dictionary *d, struct fleet_reading *f);

/* After the fetch: the segment's id for the stack. An address that is not 0 replaces that of the
 * innermost frame. A stack that the fleet lacks is a truncated one. */
uint32_t fleet_dictionary_stack(struct fleet_dictionary *d, uint32_t ticket, uint64_t address);

/* The segment as it is now, or NULL after a failure. It lasts until the dictionary grows. */
struct recording_segment *fleet_dictionary_segment(struct fleet_dictionary *d);
