/* rows.h - gathers rows for one of the fleet's tables, as a block of ClickHouse's Native format.
 *
 * A row is written column by column, in the table's order, and ends with its last column. Running
 * out of memory sticks, and makes rows_insert fail. */
#pragma once

#include "cli/fleet/schema.h"

struct rows_column {
	struct buffer values;
	struct buffer ends; /* Of an array: how many values there are after each row. */
	uint64_t value_count;
	uint8_t width; /* Of a number. */
	bool is_array;
};

struct rows {
	const struct fleet_table *table;
	struct rows_column columns[FLEET_COLUMNS_MAX];
	size_t column_count;
	size_t next_column;
	size_t count;
	size_t bytes;
};

void rows_init(struct rows *r, enum fleet_table_id table);
/* Frees the rows, and leaves r ready for more. Suits CLEANUP. */
void rows_release(struct rows *r);

/* Each writes a column, or one element if that is an array. */
void rows_number(struct rows *r, uint64_t value);
void rows_text(struct rows *r, const char *text);
void rows_end_array(struct rows *r);

/* Sets the last column, a UInt64, in every row. */
void rows_set_last_column(struct rows *r, uint64_t value);

/* Sends the rows, if there are any, and releases them. */
int rows_insert(struct rows *r, struct fleet_client *c);
