/* next.c - finds the functions that the agent's wrappers stand in front of. */
#include "agentlib/next.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define NEXT_NAME(name) #name,
static const char *const names[] = { WRAPPED_FUNCTIONS(NEXT_NAME) };

static void *_Atomic addresses[NEXT_FUNCTIONS];
static atomic_bool resolved;

void *next_if_resolved(enum next_function function)
{
	return addresses[function];
}

static bool is_ours(const void *address)
{
	Dl_info its;
	Dl_info ours;

	return dladdr(address, &its) && dladdr(names, &ours) && its.dli_fbase == ours.dli_fbase;
}

static void *look_up(const char *name)
{
	void *address = dlsym(RTLD_NEXT, name);
	if (address)
		return address;

	/* libc comes before us when we are only a dependency of another library. */
	address = dlsym(RTLD_DEFAULT, name);
	return address && !is_ours(address) ? address : NULL;
}

void *next_address(enum next_function function)
{
	if (!addresses[function] && !resolved)
		addresses[function] = look_up(names[function]);
	return addresses[function];
}

void next_resolve(void)
{
	for (enum next_function function = 0; function < NEXT_FUNCTIONS; function++)
		if (!next_address(function))
			dlerror(); /* The program must not find our failure there. */
	resolved = true;
}
