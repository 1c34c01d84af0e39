/* runtimes.c - finds the language runtimes in this process and registers their adapters. */
#include "agentlib/runtimes/runtimes.h"

#include <dlfcn.h>
#include <stdio.h>

#include "agentlib/runtimes/adapters.h"

void adapter_register_unsupported(const char *name, const char *what)
{
	char status[PROFD_RUNTIME_STATUS_MAX + 1];
	struct profd_runtime runtime = { .size = sizeof(runtime), .name = name, .status = status };

	snprintf(status, sizeof(status), "%s is not supported: native stacks only", what);
	profd_runtime_register(&runtime);
}

void runtimes_discover(void)
{
	python_discover();
	lua_discover();
	dlerror(); /* The program must not find our failed look-ups there. */
}
