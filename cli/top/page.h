/* page.h - what `profctl top` shows of a window at one moment, as rows of text or as JSON. */
#pragma once

#include "base/json.h"
#include "cli/top/window.h"

/* Where the reader has drilled down to. A zeroed focus is the overview. */
struct focus {
	uint32_t pid;   /* 0 for every process. */
	char *function; /* NULL for every function. */
};

enum row_kind {
	ROW_TEXT,
	ROW_HEADING,
	ROW_LINK
};

struct row {
	char *text;
	enum row_kind kind;
	struct focus link; /* Where a ROW_LINK leads. */
};

/* A zeroed page is empty. It owns its strings. */
struct page {
	struct row *rows;
	size_t count;
	size_t capacity;
	bool failed;
};

void page_release(struct page *page);

/* Lists at most first_rows in the first table and second_rows in the other. Returns 0 or -ENOMEM.
 */
int page_make(const struct window *w, const struct focus *focus, size_t first_rows,
              size_t second_rows, struct page *ret);

/* The overview; NULL when out of memory. */
json_t *page_overview_json(const struct window *w, size_t limit);
