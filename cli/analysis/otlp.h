/* otlp.h - writes inferred calls as the spans of an OTLP ExportTraceServiceRequest, in JSON. */
#pragma once

#include "cli/analysis/inference.h"

/* Set profile and out, write each thread's calls, then finish. Write errors stay on out. */
struct otlp_writer {
	const struct profile *profile;
	FILE *out;
	size_t span_count;
};

/* A call that lay within no span gets a trace of its own. Returns 0 or -ENOMEM. */
int otlp_write_thread(struct otlp_writer *w, const struct inferred_calls *calls);

void otlp_finish(const struct otlp_writer *w);
