/* rule_pager.h - copies the unwind rules that stacks turn out to need into the sampler's maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct binary;
struct rule_pager;
struct sampler;

int rule_pager_new(struct sampler *sampler, struct rule_pager **ret);
void rule_pager_free(struct rule_pager *p);
DEFINE_CLEANUP(struct rule_pager *, rule_pager_free)

/* Makes the rules for the 16 KiB of code around address resident, unless that was done after
 * absent_ns. Pass the time at which BPF missed them, or 0 if it did not get as far as looking. */
void rule_pager_need(struct rule_pager *p, const struct binary *binary, uint64_t address,
                     uint64_t absent_ns);
