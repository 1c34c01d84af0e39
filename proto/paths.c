/* paths.c - where the store and the control socket are. */
#include "proto/paths.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

static int join(const char *dir, const char *name, char *out, size_t size)
{
	int len = snprintf(out, size, "%s/%s", dir, name);

	return len < 0 || (size_t)len >= size ? -ENAMETOOLONG : 0;
}

int paths_in_state_dir(const char *name, char ret[static PATH_MAX])
{
	return join(paths_state_dir(), name, ret, PATH_MAX);
}

int paths_socket_address(struct sockaddr_un *ret)
{
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return join(paths_runtime_dir(), PATHS_SOCKET, ret->sun_path, sizeof(ret->sun_path));
}
