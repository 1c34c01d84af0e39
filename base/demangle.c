/* demangle.c - turns a linker's symbol into the name that a programmer wrote. */
#include "base/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#include <libiberty/demangle.h>

#undef ARRAY_SIZE /* libiberty.h has one too. */
#include "base/macros.h"

#define MANGLED_NAME_BYTES 4096
#define VDSO_PREFIX "__vdso_"

struct output {
	char *name;
	size_t len;
	jmp_buf full;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *output);

static void append(const char *text, size_t len, void *userdata)
{
	struct output *out = userdata;
	size_t room = DEMANGLED_NAME_BYTES - 1 - out->len;
	size_t taken = MIN(len, room);

	memcpy(out->name + out->len, text, taken);
	out->len += taken;
	out->name[out->len] = '\0';
	/* Back references let a short symbol expand exponentially, and a callback has no other
	 * way to stop the demangler. */
	if (taken < len)
		longjmp(out->full, 1);
}

static bool try_demangler(demangler *run, const char *symbol, char *name)
{
	struct output out = { .name = name };

	if (setjmp(out.full))
		return true;
	return run(symbol, DMGL_ANSI, append, &out) && name[0];
}

static void copy_cut(char *to, size_t size, const char *from, size_t len)
{
	len = MIN(len, size - 1);
	memcpy(to, from, len);
	to[len] = '\0';
}

void demangle(const char *symbol, char name[static DEMANGLED_NAME_BYTES])
{
	size_t len = strnlen(symbol, MANGLED_NAME_BYTES);
	const char *version = memchr(symbol, '@', len);

	if (version && version != symbol)
		len = (size_t)(version - symbol);

	if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R')) {
		char mangled[MANGLED_NAME_BYTES];

		copy_cut(mangled, sizeof(mangled), symbol, len);
		name[0] = '\0';
		/* Rust goes first: its older scheme is also valid C++. */
		if (try_demangler(rust_demangle_callback, mangled, name) ||
		    try_demangler(cplus_demangle_v3_callback, mangled, name))
			return;
	}
	copy_cut(name, DEMANGLED_NAME_BYTES, symbol, len);
}

/* The vDSO's plain aliases would read as if libc's functions called themselves. */
static size_t obscurity(const char *symbol)
{
	return strncmp(symbol, VDSO_PREFIX, strlen(VDSO_PREFIX)) == 0 ? 0 : 1 + strspn(symbol, "_");
}

int compare_aliases(const char *a, const char *b)
{
	int order = COMPARE(obscurity(a), obscurity(b));

	if (order == 0)
		order = COMPARE(strcspn(a, "@"), strcspn(b, "@"));
	return order ? order : strcmp(a, b);
}
