/* start.h - starts the agent from an option string, for the life of the process. */
#pragma once

#include <stdbool.h>

/* text is as in PROFD_AGENT, but NULL or empty takes the defaults. Prints one line if it fails.
 * Returns a PROFD_ code: PROFD_ERRRUN, silently, if this or another copy of the library has
 * already been started so. session_is_active() says whether the agent is running. */
int start_from_options(const char *text);

/* Whether an earlier copy of the library is loaded, which then does all the work. */
bool start_is_second_copy(void);
