/* adapters.h - the built-in adapters, each of which registers itself if its runtime is loaded.
 *
 * The JVM's is not among them: it is entered by the JVM, as a JVMTI agent. */
#pragma once

#include "agentlib/profd_runtime.h"

void python_discover(void);
void lua_discover(void);

/* Shows in `profctl agents` why a runtime that was found gets native stacks only. */
void adapter_register_unsupported(const char *name, const char *what);
