/* listing.h - the --json option that every listing takes. */
#pragma once

#include "base/json.h"
#include "base/options.h"

/* A group that holds just --json, which sets *as_json. It prints under the group before it. */
struct option_group listing_option_group(bool *as_json);

/* Prints the value on stdout and returns the exit status. NULL stands for a failed allocation. */
int listing_print_json(const json_t *value);
