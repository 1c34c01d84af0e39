/* listing.c - the --json option that every listing takes. */
#include "cli/listing.h"

#include "base/log.h"

static int apply(void *target, int id, const char *value)
{
	(void)id;
	(void)value;
	*(bool *)target = true;
	return 0;
}

struct option_group listing_option_group(bool *as_json)
{
	static const struct option_spec specs[] = {
		{ OPTION_LONG_ONLY, "json", NULL, "Print JSON" },
		{ 0 },
	};

	*as_json = false;
	return (struct option_group){ NULL, specs, apply, as_json };
}

int listing_print_json(const json_t *value)
{
	CLEANUP(freep) char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	if (!text) {
		log_error("Cannot write JSON: out of memory.");
		return EXIT_FAILURE;
	}
	puts(text);
	return EXIT_SUCCESS;
}
