/* impostor.c - exports the names by which runtimes are recognised, with versions that do not exist.
 */
#include <unistd.h>

const char lua_ident[] = "$LuaVersion: Lua 5.9.0  Copyright $";

const char *Py_GetVersion(void)
{
	return "3.99.0 (main)";
}

int main(void)
{
	alarm(60);
	for (;;)
		continue;
}
