/* rows.c - gathers rows for one of the fleet's tables, as a block of ClickHouse's Native format.
 *
 * A block is its numbers of columns and rows, then for each column a name, a type and all values.
 * Like values side by side compress better than RowBinary's, and cost the server less to read. */
#include "cli/export/rows.h"

static uint8_t width_of(const char *type)
{
	if (strstr(type, "Int64"))
		return 8;
	if (strstr(type, "Int32") || strstr(type, "DateTime"))
		return 4;
	return strstr(type, "Date") ? 2 : 1;
}

void rows_init(struct rows *r, enum fleet_table_id table)
{
	*r = (struct rows){ .table = &fleet_tables[table] };
	for (const struct fleet_column *c = r->table->columns; c->name; c++)
		r->columns[r->column_count++] =
			(struct rows_column){ .width = width_of(c->type),
			                      .is_array = strstr(c->type, "Array") != NULL };
}

void rows_release(struct rows *r)
{
	for (size_t i = 0; i < r->column_count; i++) {
		buffer_release(&r->columns[i].values);
		buffer_release(&r->columns[i].ends);
		r->columns[i].value_count = 0;
	}
	r->next_column = r->count = r->bytes = 0;
}

static void end_column(struct rows *r)
{
	if (++r->next_column == r->column_count) {
		r->next_column = 0;
		r->count++;
	}
}

static void end_value(struct rows *r, struct rows_column *column, size_t bytes)
{
	r->bytes += bytes;
	column->value_count++;
	if (!column->is_array)
		end_column(r);
}

void rows_number(struct rows *r, uint64_t value)
{
	struct rows_column *column = &r->columns[r->next_column];

	/* The format is little-endian, like every machine that profd runs on. */
	buffer_append(&column->values, &value, column->width);
	end_value(r, column, column->width);
}

static size_t append_text(struct buffer *out, const char *text)
{
	size_t len = strlen(text);

	buffer_append_uleb128(out, len);
	buffer_append(out, text, len);
	return len + 1;
}

void rows_text(struct rows *r, const char *text)
{
	struct rows_column *column = &r->columns[r->next_column];

	end_value(r, column, append_text(&column->values, text));
}

void rows_end_array(struct rows *r)
{
	struct rows_column *column = &r->columns[r->next_column];

	buffer_append(&column->ends, &column->value_count, sizeof(column->value_count));
	r->bytes += sizeof(column->value_count);
	end_column(r);
}

void rows_set_last_column(struct rows *r, uint64_t value)
{
	struct buffer *values = &r->columns[r->column_count - 1].values;

	for (size_t at = 0; at + sizeof(value) <= values->len; at += sizeof(value))
		memcpy(values->data + at, &value, sizeof(value));
}

int rows_insert(struct rows *r, struct fleet_client *c)
{
	CLEANUP(buffer_release) struct buffer block = { 0 };

	if (r->count == 0)
		return 0;
	buffer_append_uleb128(&block, r->column_count);
	buffer_append_uleb128(&block, r->count);
	for (size_t i = 0; i < r->column_count; i++) {
		const struct rows_column *column = &r->columns[i];

		append_text(&block, r->table->columns[i].name);
		append_text(&block, r->table->columns[i].type);
		buffer_append(&block, column->ends.data, column->ends.len);
		buffer_append(&block, column->values.data, column->values.len);
		block.failed |= column->ends.failed || column->values.failed;
	}
	rows_release(r);
	return fleet_insert(c, r->table->name, &block);
}
