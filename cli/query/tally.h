/* tally.h - counts the samples of each block that lie in a query's range into a profile. */
#pragma once

#include "base/buffer.h"
#include "cli/query/scan.h"

struct tally;

/* The query and the profile must outlive it. The sink is copied. */
int tally_new(const struct query *q, const struct scan_sink *sink, struct profile *p,
              struct tally **ret);
void tally_free(struct tally *t);

/* For --hide-idle, every block must pass through here before the first is counted. */
int tally_survey(struct tally *t, const struct recording_block *block);

int tally_block(struct tally *t, const struct recording_block *block);

/* Notes that there is data for this time, read or not, which helps to explain an empty result. */
void tally_note_available(struct tally *t, struct profile_range range);

/* Appends why nothing was selected, and what there is instead. */
void tally_explain(const struct tally *t, struct buffer *out);
