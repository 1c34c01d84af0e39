/* capture.c - one recording in progress: a clock, a filter and a sink. */
#include "daemon/capture/capture.h"

#include <errno.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "daemon/config.h"
#include "daemon/process/cgroups.h"
#include "daemon/process/enrolment.h"
#include "proto/recording_writer.h"

struct capture {
	struct capture_spec spec;
	struct capture_environment *environment;
	uint32_t follower_bit;
	uint64_t start_ns;
	uint64_t stop_ns;
	uint64_t flushed_ns;
	struct recording_writer *writer;
	struct encoder *encoder;
	struct buffer bytes;
};

static int new_writer(const struct capture *c, struct recording_writer **ret)
{
	const struct config *config = c->environment->config;
	CLEANUP(freep)
	struct recording_pair *labels = calloc(config->label_count + 1, sizeof(*labels));
	char boot_id[SD_ID128_STRING_MAX];
	sd_id128_t boot = { 0 };
	struct utsname host = { 0 };

	if (!labels)
		return -ENOMEM;
	for (size_t i = 0; i < config->label_count; i++)
		labels[i] =
			(struct recording_pair){ config->labels[i].key, config->labels[i].value };
	uname(&host);
	sd_id128_get_boot(&boot);

	struct recording_header header = {
		.host = host.nodename,
		.boot_id = sd_id128_to_string(boot, boot_id),
		.labels = labels,
		.label_count = config->label_count,
		.event =
			c->spec.record.event == CONTROL_EVENT_WALL ? RECORDING_WALL : RECORDING_CPU,
		.period_ns = c->spec.record.period_ns,
	};
	return recording_writer_new(&header, ret);
}

/* If this fails the old segment goes on, and the next flush tries again. */
static int begin_segment(struct capture *c, bool last_block_was_lost)
{
	CLEANUP(recording_writer_freep) struct recording_writer *writer = NULL;
	struct name_sources sources = c->environment->sources;
	struct encoder *encoder = NULL;

	if (!c->spec.is_history && !c->spec.requester.is_privileged)
		sources.kernel_symbols = NULL;

	int r = new_writer(c, &writer);
	if (r == 0)
		r = encoder_new(writer, &sources, &encoder);
	if (r < 0)
		return r;

	if (last_block_was_lost)
		recording_writer_carry_loss(writer, c->writer, "store_write");
	if (c->writer && c->spec.sink.end_segment)
		c->spec.sink.end_segment(c->spec.sink.userdata);
	encoder_free(c->encoder);
	recording_writer_free(c->writer);
	c->encoder = encoder;
	c->writer = MOVE_PTR(writer);
	return 0;
}

int capture_new(const struct capture_spec *spec, uint32_t follower_bit,
                struct capture_environment *environment, struct capture **ret)
{
	CLEANUP(capture_freep) struct capture *c = calloc(1, sizeof(*c));
	if (!c)
		return -ENOMEM;

	c->spec = *spec;
	c->environment = environment;
	c->follower_bit = follower_bit;
	c->start_ns = c->flushed_ns = monotonic_ns();
	c->stop_ns = UINT64_MAX;

	int r = begin_segment(c, false);
	if (r < 0)
		return r;
	*ret = MOVE_PTR(c);
	return 0;
}

void capture_free(struct capture *c)
{
	if (!c)
		return;
	encoder_free(c->encoder);
	recording_writer_free(c->writer);
	buffer_release(&c->bytes);
	free(c);
}

const struct capture_spec *capture_spec(const struct capture *c)
{
	return &c->spec;
}

bool capture_selects(const struct capture *c, const struct process *p)
{
	struct cgroup_names cgroup = cgroups_find(c->environment->sources.cgroups, p->cgroup_id);
	struct target_process described = { (p->followers & c->follower_bit) != 0, p->comm,
		                            cgroup.unit, cgroup.container };

	return target_matches_process(&c->spec.record.target, &described);
}

static uint64_t thinned_weight_ns(const struct sample_record *r, uint64_t period_ns)
{
	return sample_is_due(r->phase_ns, r->weight_ns, period_ns) ? MAX(r->weight_ns, period_ns)
	                                                           : 0;
}

uint64_t capture_weight_ns(const struct capture *c, const struct sample *sample)
{
	const struct sample_record *r = sample->record;
	const struct requester *who = &c->spec.requester;

	if (c->spec.is_history) {
		if (!(r->flags & SAMPLE_FOR_HISTORY))
			return 0;
		return r->clock == CLOCK_HISTORY
		               ? r->weight_ns
		               : thinned_weight_ns(r, enrolment_interval_ns(sample->process));
	}

	if (r->clock == CLOCK_HISTORY || r->time_ns < c->start_ns || r->time_ns > c->stop_ns)
		return 0;
	if (!who->is_privileged && (r->owner_uid != who->uid || r->owner_gid != who->gid))
		return 0;
	if (!target_matches_thread(&c->spec.record.target, r->tid) ||
	    !capture_selects(c, sample->process))
		return 0;
	return thinned_weight_ns(r, c->spec.record.period_ns);
}

static bool is_congested(const struct capture *c)
{
	return c->spec.sink.is_congested && c->spec.sink.is_congested(c->spec.sink.userdata);
}

/* Returns whether it began a new segment. */
static bool write_block(struct capture *c)
{
	uint64_t end_ns = MIN(monotonic_ns(), c->stop_ns),
		 samples = recording_writer_pending_samples(c->writer);

	c->bytes.len = 0;
	int r = recording_writer_flush(c->writer, MOVE_VALUE(c->flushed_ns, end_ns), end_ns,
	                               &c->bytes);
	if (r == 0)
		r = c->spec.sink.write(c->bytes.data, c->bytes.len, c->spec.sink.userdata);
	if (r < 0) {
		c->environment->losses.store_write += samples;
		buffer_release(&c->bytes);
	}
	return (r != 0 || recording_writer_full(c->writer)) && begin_segment(c, r < 0) == 0;
}

void capture_add(struct capture *c, const struct sample *sample, uint64_t weight_ns)
{
	struct recording_sample entry = { .time_ns = sample->record->time_ns,
		                          .weight_ns = weight_ns };

	if (is_congested(c)) {
		c->environment->losses.slow_reader++;
		capture_count_loss(c, "slow_reader", 1);
		return;
	}

	encoder_describe(c->encoder, sample, &entry);
	recording_writer_sample(c->writer, &entry);
	if (recording_writer_block_full(c->writer) || recording_writer_full(c->writer))
		write_block(c);
}

void capture_count_loss(struct capture *c, const char *name, uint64_t count)
{
	recording_writer_loss(c->writer, name, count);
}

void capture_stop(struct capture *c)
{
	c->stop_ns = MIN(c->stop_ns, monotonic_ns());
}

bool capture_is_stopped(const struct capture *c)
{
	return c->stop_ns != UINT64_MAX;
}

void capture_flush(struct capture *c)
{
	if (capture_is_stopped(c) || !is_congested(c))
		write_block(c);
}

void capture_rotate(struct capture *c, uint64_t period_ns)
{
	c->spec.record.period_ns = period_ns;
	if (!write_block(c))
		begin_segment(c, false);
}
