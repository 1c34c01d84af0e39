/* make_recording.c - writes a recording with exactly the samples that standard input describes.
 *
 * Each line is one second of recording, or adds to the one before if it names the same second:
 *
 *	EPOCH_SECOND COUNT PID COMM UNIT CONTAINER KEY=VALUE KIND:ROOT;...;KIND:LEAF
 *	EPOCH_SECOND COUNT lost REASON
 *
 * Tabs part the fields, KIND is a digit of enum frame_kind, and a sample stands for 10 ms. */
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "proto/recording_writer.h"

#define PERIOD_NS (10 * NS_PER_MS)

static const char *next_text(char **line)
{
	const char *field = strsep(line, "\t\n");

	return field ? field : "";
}

static uint64_t next_number(char **line)
{
	return strtoull(next_text(line), NULL, 10);
}

static uint32_t read_thread(struct recording_writer *w, char **line)
{
	struct recording_thread thread = { 0 };

	thread.pid = thread.tid = (uint32_t)next_number(line);
	thread.process_name = thread.thread_name = recording_writer_text(w, next_text(line));
	thread.unit = recording_writer_text(w, next_text(line));
	thread.container = recording_writer_text(w, next_text(line));
	return recording_writer_thread(w, &thread);
}

static uint32_t read_label(struct recording_writer *w, char **line)
{
	const char *pair = next_text(line);
	const char *equals = strchr(pair, '=');
	if (!equals)
		return 0;

	uint32_t key = recording_writer_string(w, pair, (size_t)(equals - pair));
	return recording_writer_label(w, 0, key, recording_writer_text(w, equals + 1));
}

static uint32_t read_stack(struct recording_writer *w, char **line)
{
	uint32_t stack = 0;

	for (const char *text; (text = strsep(line, ";\n")) && strlen(text) >= 2;) {
		struct recording_frame frame = { .name = recording_writer_text(w, text + 2),
			                         .kind = (uint32_t)(text[0] - '0') };

		stack = recording_writer_stack(w, stack, recording_writer_frame(w, &frame));
	}
	return stack;
}

static void add_line(struct recording_writer *w, uint64_t second, char *line)
{
	uint64_t count = next_number(&line);
	struct recording_sample sample = { .weight_ns = PERIOD_NS };

	if (line && strncmp(line, "lost\t", strlen("lost\t")) == 0) {
		next_text(&line);
		recording_writer_loss(w, next_text(&line), count);
		return;
	}
	sample.thread = read_thread(w, &line);
	sample.labels = read_label(w, &line);
	sample.stack = read_stack(w, &line);
	for (uint64_t i = 0; i < count; i++) {
		sample.time_ns = second * NS_PER_S + (2 * i + 1) * NS_PER_S / (2 * count);
		recording_writer_sample(w, &sample);
	}
}

static void flush(struct recording_writer *w, uint64_t second)
{
	const struct recording_interval interval = { second * NS_PER_S, (second + 1) * NS_PER_S,
		                                     0 };
	CLEANUP(buffer_release) struct buffer out = { 0 };

	if (recording_writer_flush_interval(w, &interval, &out) < 0 ||
	    write_all(STDOUT_FILENO, out.data, out.len) < 0)
		exit(EXIT_FAILURE);
}

static struct recording_writer *new_segment(void)
{
	const struct recording_header header = { .host = "web1",
		                                 .boot_id = "boot",
		                                 .period_ns = PERIOD_NS };
	struct recording_writer *w = NULL;

	if (recording_writer_new(&header, &w) < 0)
		exit(EXIT_FAILURE);
	return w;
}

int main(void)
{
	CLEANUP(recording_writer_freep) struct recording_writer *w = new_segment();
	CLEANUP(freep) char *line = NULL;
	size_t capacity = 0;
	uint64_t open_second = 0;

	while (getline(&line, &capacity, stdin) > 0) {
		char *rest = line;
		uint64_t second = next_number(&rest);

		if (open_second && second != open_second) {
			flush(w, open_second);
			if (recording_writer_full(w)) {
				recording_writer_free(w);
				w = new_segment();
			}
		}
		open_second = second;
		add_line(w, second, rest);
	}
	flush(w, open_second);
	return EXIT_SUCCESS;
}
