/* json.c - conversions between jansson's values and plain C ones. */
#include "base/json.h"

#include <string.h>

#include "base/text.h"

json_t *json_printable_string(const char *text)
{
	CLEANUP(freep) char *copy = strdup(text);
	if (!copy)
		return NULL;

	text_make_printable(copy, strlen(copy));
	return json_string(copy);
}

uint64_t json_member_count(const json_t *object, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(object, key));

	return value > 0 ? (uint64_t)value : 0;
}

const char *json_member_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}
