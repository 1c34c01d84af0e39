/* late_module.c - a Lua module, with thread-local storage, whose one function computes. */
#include <lua.h>

static __thread volatile int sum;

static int add_up(lua_State *L)
{
	sum = 0;
	for (int i = 0; i < 10000; i++)
		sum += i % 7;
	lua_pushinteger(L, sum);
	return 1;
}

int luaopen_late_module(lua_State *L)
{
	lua_pushcfunction(L, add_up);
	return 1;
}
