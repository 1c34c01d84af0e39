/* runtime_hook.c - takes a runtime's registration through the public hook. */
#include "agentlib/session.h"
#include "agentlib/sized.h"
#include "agentlib/system.h"

_Static_assert(PROFD_RUNTIME_REASONS_MAX == AGENT_MAX_REASONS, "the hook and the block must agree");

/* field starts zeroed. */
static void copy_text(char *field, size_t size, const char *text)
{
	if (text)
		memcpy(field, text, strnlen(text, size - 1));
}

EXPORT int profd_runtime_register(const struct profd_runtime *given)
{
	struct profd_runtime runtime;
	struct agent_runtime texts = { 0 };

	if (!given || !sized_read(given, &runtime, sizeof(runtime)) || !runtime.name ||
	    !*runtime.name)
		return PROFD_ERRUSE;

	copy_text(texts.name, sizeof(texts.name), runtime.name);
	copy_text(texts.status, sizeof(texts.status), runtime.status);
	copy_text(texts.dispatch, sizeof(texts.dispatch), runtime.dispatch);
	for (size_t i = 0; runtime.reasons && runtime.reasons[i]; i++) {
		if (i == AGENT_MAX_REASONS)
			return PROFD_ERRUSE;
		copy_text(texts.reasons[i], sizeof(texts.reasons[i]), runtime.reasons[i]);
	}
	return session_set_runtime(&texts,
	                           (struct handler_runtime){ runtime.callback, runtime.data });
}
