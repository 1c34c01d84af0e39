/* cgroups.h - finds the systemd unit and the container that a cgroup belongs to. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "proto/bpf_records.h"

#define CONTAINER_ID_DIGITS 64

struct cgroup_names {
	const char *unit; /* "" if there is none, like container. */
	const char *container;
};

/* A zeroed one is empty. */
struct cgroups {
	struct map by_id;
};

void cgroups_release(struct cgroups *all);

/* Past this many, the owner releases them all and has the sampler announce them again. */
#define CGROUPS_MAX 8192

void cgroups_add(struct cgroups *all, const struct cgroup_record *record);

/* The names last until the next change. Both are "" if the cgroup is not known. */
struct cgroup_names cgroups_find(const struct cgroups *all, uint64_t id);
bool cgroups_contain(const struct cgroups *all, uint64_t id);
