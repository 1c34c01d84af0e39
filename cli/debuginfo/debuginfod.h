/* debuginfod.h - fetches debug files from the servers in DEBUGINFOD_URLS, if there are any. */
#pragma once

/* Returns a descriptor of the file in libdebuginfod's cache, or a negative errno. */
int debuginfod_fetch(const char *build_id);
