/* waiting.c - keeps samples that wait for an index, a name or an agent's answer. */
#include "daemon/pipeline/waiting.h"

#include <errno.h>
#include <string.h>

#include "daemon/agents/agent.h"
#include "daemon/agents/splice.h"
#include "daemon/process/process.h"

void waiting_room_init(struct waiting_room *room)
{
	TAILQ_INIT(&room->queues);
	room->bytes = 0;
}

void waiting_room_release(struct waiting_room *room)
{
	for (struct waiting_samples *queue = TAILQ_FIRST(&room->queues), *next; queue;
	     queue = next) {
		next = TAILQ_NEXT(queue, next);
		while (waiting_pop(room, queue))
			continue;
	}
}

/* Copies to *free_space and moves it on. */
static void *append(uint8_t **free_space, const void *data, size_t len)
{
	void *copy = *free_space;

	if (len > 0)
		memcpy(copy, data, len);
	*free_space += len;
	return copy;
}

static const char *append_string(uint8_t **free_space, const char *s)
{
	return s ? append(free_space, s, strlen(s) + 1) : NULL;
}

static bool repeats_dispatch_list(const struct agent_answer *answer, size_t i)
{
	return i > 0 && answer->places[i].dispatch == answer->places[i - 1].dispatch;
}

static size_t answer_bytes(const struct agent_answer *answer)
{
	size_t bytes = sizeof(*answer) + answer->native_count * 2 * sizeof(uint64_t);

	for (size_t i = 0; i < answer->frame_count; i++) {
		bytes += sizeof(answer->frames[i]) + sizeof(answer->places[i]);
		bytes += strlen(answer->frames[i].name) + strlen(answer->frames[i].source) + 2;
		if (answer->places[i].dispatch && !repeats_dispatch_list(answer, i))
			bytes += strlen(answer->places[i].dispatch) + 1;
	}
	return bytes;
}

void waiting_keep_answer(struct waiting_room *room, struct waiting_sample *w,
                         const struct agent_answer *answer)
{
	size_t bytes = answer_bytes(answer), count = answer->frame_count;
	uint8_t *next = malloc(bytes);

	if (!next)
		return;

	struct agent_answer *copy = append(&next, answer, sizeof(*answer));
	struct agent_frame *frames = append(&next, answer->frames, count * sizeof(*frames));
	struct splice_runtime *places = append(&next, answer->places, count * sizeof(*places));
	copy->frames = frames;
	copy->places = places;
	copy->native_pcs =
		append(&next, answer->native_pcs, answer->native_count * sizeof(uint64_t));
	copy->native_sps =
		append(&next, answer->native_sps, answer->native_count * sizeof(uint64_t));
	for (size_t i = 0; i < count; i++) {
		frames[i].name = append_string(&next, frames[i].name);
		frames[i].source = append_string(&next, frames[i].source);
		places[i].dispatch = repeats_dispatch_list(answer, i)
		                             ? places[i - 1].dispatch
		                             : append_string(&next, places[i].dispatch);
	}
	w->sample.answer = copy;
	w->bytes += bytes;
	room->bytes += bytes;
}

static struct waiting_samples *queue_of(struct waiting_room *room, struct process *process)
{
	if (process->waiting)
		return process->waiting;

	struct waiting_samples *queue = malloc(sizeof(*queue));
	if (!queue)
		return NULL;
	queue->process = process_ref(process);
	STAILQ_INIT(&queue->samples);
	TAILQ_INSERT_TAIL(&room->queues, queue, next);
	process->waiting = queue;
	return queue;
}

int waiting_add(struct waiting_room *room, const struct waiting_sample *model, size_t len)
{
	const struct sample *sample = &model->sample;
	size_t page_bytes = sample->page_count * sizeof(*sample->pages),
	       bytes = sizeof(*model) + len + page_bytes;
	uint8_t *next = malloc(bytes);
	struct waiting_samples *queue = next ? queue_of(room, sample->process) : NULL;

	if (!queue) {
		free(next);
		return -ENOMEM;
	}

	struct waiting_sample *w = append(&next, model, sizeof(*model));
	w->sample.pages = append(&next, sample->pages, page_bytes);
	sample_parse(&w->sample, append(&next, sample->record, len), len);
	w->sample.space = w->has_space ? address_space_ref(sample->space) : NULL;
	w->sample.answer = NULL;
	w->bytes = bytes;
	room->bytes += bytes;
	if (sample->answer)
		waiting_keep_answer(room, w, sample->answer);
	STAILQ_INSERT_TAIL(&queue->samples, w, next);
	return 0;
}

bool waiting_pop(struct waiting_room *room, struct waiting_samples *queue)
{
	struct waiting_sample *w = STAILQ_FIRST(&queue->samples);

	STAILQ_REMOVE_HEAD(&queue->samples, next);
	room->bytes -= w->bytes;
	address_space_unref(w->sample.space);
	free((void *)w->sample.answer);
	free(w);
	if (!STAILQ_EMPTY(&queue->samples))
		return true;

	TAILQ_REMOVE(&room->queues, queue, next);
	queue->process->waiting = NULL;
	process_unref(queue->process);
	free(queue);
	return false;
}
