/* lines.h - finds source lines and inlined calls in one file's DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "cli/debuginfo/debuginfo.h"

struct lines;

/* dwarf must outlive the result. */
int lines_new(Dwarf *dwarf, struct lines **ret);
void lines_free(struct lines *lines);
DEFINE_CLEANUP(struct lines *, lines_free)

/* As debuginfo_lines, but functions are not yet demangled. */
size_t lines_find(struct lines *lines, uint64_t address,
                  struct source_frame frames[static SOURCE_FRAMES_MAX]);
