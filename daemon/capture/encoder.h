/* encoder.h - turns finished samples into the entries of one segment, naming their frames. */
#pragma once

#include "base/macros.h"
#include "daemon/pipeline/sample.h"
#include "proto/recording.h"

struct cgroups;
struct encoder;
struct kernel_symbols;
struct recording_writer;

struct name_sources {
	struct kernel_symbols *kernel_symbols; /* NULL leaves kernel frames out. */
	const struct cgroups *cgroups;
};

/* Remembers the writer's ids, so a new writer needs a new encoder. */
int encoder_new(struct recording_writer *writer, const struct name_sources *sources,
                struct encoder **ret);
void encoder_free(struct encoder *e);

/* Sets the thread, stack, labels and span of out. */
void encoder_describe(struct encoder *e, const struct sample *sample, struct recording_sample *out);
