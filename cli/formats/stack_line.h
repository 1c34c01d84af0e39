/* stack_line.h - writes a stack as names between semicolons, for the line formats. */
#pragma once

#include "cli/query/profile.h"

/* Writes the frames from the process down to node, leaving out the first skip of them. */
void stack_line_write(FILE *out, const struct profile *p, uint32_t node, size_t skip);
