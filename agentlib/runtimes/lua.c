/* lua.c - recognises Lua or LuaJIT and registers its adapter. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "agentlib/runtimes/adapters.h"
#include "agentlib/runtimes/lua_layouts.h"
#include "agentlib/runtimes/lua_vm.h"
#include "base/macros.h"

/* Of a program's read-only data, which is searched for a Lua that exports no symbols. */
#define SEARCHED_BYTES_MAX (2 << 20)

struct lua_vm lua_vm;

static const char *const reasons[] = { "frame_in_flux", "sandboxed", "unknown_layout", NULL };

static const char puc_dispatch[] =
	"luaV_execute luaD_call* luaD_precall luaD_pretailcall luaD_poscall luaD_pcall "
	"luaD_rawrunprotected lua_call lua_callk lua_pcall lua_pcallk lua_cpcall lua_resume "
	"luaT_callTM* luaB_pcall luaB_xpcall luaB_auxwrap luaB_coresume auxresume f_call f_Ccall "
	"precallC";
static const char luajit_dispatch[] = "lj_BC_* lj_vm_* lua_call lua_pcall lua_cpcall lua_resume";

static int search_program(struct dl_phdr_info *program, size_t size, void *ret_ident)
{
	static const char *const prefixes[] = { "$LuaVersion: Lua 5.", "$Lua: Lua 5." };
	const char **ident = ret_ident;
	(void)size;

	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

		/* The first segment holds the headers and symbols. */
		if (segment->p_type != PT_LOAD || segment->p_flags != PF_R || !segment->p_offset ||
		    segment->p_filesz > SEARCHED_BYTES_MAX)
			continue;
		for (size_t k = 0; k < ARRAY_SIZE(prefixes) && !*ident; k++)
			*ident = memmem(memory_trusted(program->dlpi_addr + segment->p_vaddr),
			                segment->p_filesz - 1, prefixes[k], strlen(prefixes[k]));
	}
	return 1; /* The program comes first. */
}

/* Returns a text that starts like "Lua 5.4.4 ", or NULL. */
static const char *find_puc_release(void)
{
	const char *ident = dlsym(RTLD_DEFAULT, "lua_ident");

	if (!ident)
		dl_iterate_phdr(search_program, (void *)&ident);
	return ident ? strstr(ident, "Lua ") : NULL;
}

static const struct lua_layout *find_layout(const char *release)
{
	static const char prefix[] = "Lua 5.";

	if (strncmp(release, prefix, strlen(prefix)) != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(lua_layouts); i++)
		if (lua_layouts[i].version == 500 + release[strlen(prefix)] - '0')
			return &lua_layouts[i];
	return NULL;
}

static void register_dialect(const struct lua_dialect *dialect, const char *status,
                             const char *dispatch)
{
	memory_prepare_foreign(&lua_vm.foreign);
	/* The kernel puts these bytes above the main thread's first frame. */
	lua_vm.main_stack_top = getauxval(AT_RANDOM);
	lua_vm.dialect = dialect;

	profd_runtime_register(&(struct profd_runtime){
		.size = sizeof(struct profd_runtime),
		.name = "lua",
		.status = status,
		.callback = lua_sample,
		.data = &lua_vm,
		.reasons = reasons,
		.dispatch = dispatch,
	});
}

static void discover_puc(void)
{
	const char *release = find_puc_release();
	char status[16];

	if (!release)
		return;

	snprintf(status, sizeof(status), "%.*s", (int)strspn(release, "Lua .0123456789"), release);
	for (size_t end = strlen(status); end > 0 && status[end - 1] == ' '; end--)
		status[end - 1] = '\0';

	lua_vm.layout = find_layout(release);
	if (lua_vm.layout)
		register_dialect(&lua_puc_dialect, status, puc_dispatch);
	else
		adapter_register_unsupported("lua", status);
}

void lua_discover(void)
{
	if (lua_vm.dialect)
		return;

	/* The profiler's API came with 2.1. */
	if (dlsym(RTLD_DEFAULT, "luaJIT_profile_start"))
		register_dialect(&luajit_dialect, "LuaJIT 2.1", luajit_dispatch);
	else if (dlsym(RTLD_DEFAULT, "luaJIT_setmode"))
		adapter_register_unsupported("lua", "This version of LuaJIT");
	else
		discover_puc();
}
