/* cgroups.c - finds the systemd unit and the container that a cgroup belongs to. */
#include "daemon/process/cgroups.h"

#include <string.h>

#include "base/macros.h"

struct cgroup {
	char container[CONTAINER_ID_DIGITS + 1];
	char unit[];
};

static bool ends_with(const char *name, const char *suffix)
{
	size_t len = strlen(name), suffix_len = strlen(suffix);

	return len > suffix_len && strcmp(name + len - suffix_len, suffix) == 0;
}

static bool is_unit(const char *name)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount",
		                                ".swap" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (ends_with(name, suffixes[i]))
			return true;
	return false;
}

/* Docker, Podman, containerd and CRI-O all put 64 hex digits in the name, bare or as
 * "docker-ID.scope". Podman's and CRI-O's monitors carry the id too, but run outside. */
static const char *container_id_in(const char *name)
{
	if (strstr(name, "conmon-"))
		return NULL;
	for (const char *p = name; *p;) {
		size_t digits = strspn(p, "0123456789abcdef");

		if (digits == CONTAINER_ID_DIGITS)
			return p;
		p += digits ? digits : 1;
	}
	return NULL;
}

void cgroups_add(struct cgroups *all, const struct cgroup_record *record)
{
	const char *unit = "", *container = NULL;

	/* The outermost of each wins, as in sd_pid_get_unit(3): what lies below it is delegated,
	 * and its owner could choose any name there. */
	for (size_t i = 0; i < MIN(record->depth, CGROUP_MAX_DEPTH); i++) {
		const char *name = record->names[i], *id = container_id_in(name);

		if (is_unit(name))
			unit = name;
		if (id)
			container = id;
	}

	size_t unit_bytes = strlen(unit) + 1;
	struct cgroup *cgroup = calloc(1, sizeof(*cgroup) + unit_bytes);
	if (!cgroup)
		return;
	memcpy(cgroup->unit, unit, unit_bytes);
	if (container)
		memcpy(cgroup->container, container, CONTAINER_ID_DIGITS);

	free(map_remove(&all->by_id, record->id));
	if (map_put(&all->by_id, record->id, cgroup) < 0)
		free(cgroup);
}

struct cgroup_names cgroups_find(const struct cgroups *all, uint64_t id)
{
	const struct cgroup *cgroup = map_get(&all->by_id, id);

	if (!cgroup)
		return (struct cgroup_names){ "", "" };
	return (struct cgroup_names){ cgroup->unit, cgroup->container };
}

bool cgroups_contain(const struct cgroups *all, uint64_t id)
{
	return map_get(&all->by_id, id) != NULL;
}

void cgroups_release(struct cgroups *all)
{
	struct cgroup *cgroup;

	MAP_FOREACH(cgroup, &all->by_id)
		free(cgroup);
	map_release(&all->by_id);
}
