/* host.h - checks the kernel, the daemon, the user's rights, the config and the store. */
#pragma once

#include <jansson.h>

/* config_path is NULL for the daemon's default. */
void doctor_check_host(json_t *findings, const char *config_path);
