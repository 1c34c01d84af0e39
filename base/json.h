/* json.h - conversions between jansson's values and plain C ones.
 *
 * jansson itself defines json_decrefp, which suits CLEANUP. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/macros.h"

/* A JSON string of text, made printable first, as jansson refuses invalid UTF-8. */
json_t *json_printable_string(const char *text);

/* The member as a count; 0 if it is missing, negative or not an integer. */
uint64_t json_member_count(const json_t *object, const char *key);

/* The member as a string; "" if it is missing or not a string. */
const char *json_member_text(const json_t *object, const char *key);
