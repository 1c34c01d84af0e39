/* symbol_table.h - decides which function each address belongs to, and what it is called.
 *
 * indexer.h declares the calls that the indexer's users need too. */
#pragma once

#include "daemon/indexer/index_writer.h"
#include "daemon/indexer/indexer.h"

/* Marks a stub that jumps to the function of that name. Unlike a version, it is kept. */
#define PLT_SUFFIX "@plt"

/* Notes a function that an unwind table knows. It keeps its start if no symbol names it. */
int symbol_table_add_unnamed(struct symbol_table *table, uint64_t start, uint64_t size);

/* Adds a name that covers nothing, unless an unnamed function starts at the same address. */
int symbol_table_add_entry(struct symbol_table *table, uint64_t start, const char *name,
                           enum symbol_rank rank);

/* Calls visit with the address of each symbol so far that has a name. */
void symbol_table_visit_named(const struct symbol_table *table,
                              void (*visit)(uint64_t address, void *userdata), void *userdata);

void symbol_table_write(struct symbol_table *table, struct index_writer *w);
