/* runtime_hook.c - takes a runtime's registration through the public hook. */
#include "agentlib/backtrace.h"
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

EXPORT int profd_runtime_register(const struct profd_runtime *runtime)
{
	struct profd_runtime known;
	struct agent_runtime texts = { 0 };

	if (!runtime || !sized_read(runtime, &known, sizeof(known)) || !known.name || !*known.name)
		return PROFD_ERRUSE;

	copy_text(texts.name, sizeof(texts.name), known.name);
	copy_text(texts.status, sizeof(texts.status), known.status);
	copy_text(texts.dispatch, sizeof(texts.dispatch), known.dispatch);
	for (size_t i = 0; known.reasons && known.reasons[i]; i++) {
		if (i == AGENT_MAX_REASONS)
			return PROFD_ERRUSE;
		copy_text(texts.reasons[i], sizeof(texts.reasons[i]), known.reasons[i]);
	}
	backtrace_prepare(); /* For profd_sample_resume. */
	return session_set_runtime(&texts, (struct handler_runtime){ known.callback, known.data });
}
