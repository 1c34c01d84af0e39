/* runtimes.h - finds the language runtimes in this process and registers their adapters. */
#pragma once

/* Called when the agent starts, outside any lock that profd_runtime_register() takes. It may be
 * called again, and starts no thread and prints nothing. */
void runtimes_discover(void);
