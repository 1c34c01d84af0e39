/* capture.c - one recording in progress: a clock, a filter and a sink. */
#include "daemon/capture/capture.h"

#include <errno.h>
#include <string.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "daemon/capture/wall.h"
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
	struct wakers wakers;
};

static bool is_wall(const struct capture *c)
{
	return c->spec.record.event == CONTROL_EVENT_WALL;
}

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
		.event = is_wall(c) ? RECORDING_WALL : RECORDING_CPU,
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
	memset(&c->wakers, 0, sizeof(c->wakers));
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
	c->start_ns = c->stop_ns = UINT64_MAX;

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

void capture_begin(struct capture *c)
{
	c->start_ns = c->flushed_ns = monotonic_ns();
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

	/* Without privilege, nobody gets to have another user's agent signalled. */
	if (!c->spec.requester.is_privileged && p->agent && p->agent_uid != c->spec.requester.uid)
		return false;
	return target_matches_process(&c->spec.record.target, &described);
}

/* The history's, for a process whose agent asks for it. */
static uint64_t agents_wait_period_ns(const struct capture *c, const struct process *p)
{
	if (!enrolment_wants_wall(p))
		return 0;
	return enrolment_interval_ns(p) ? enrolment_interval_ns(p) : c->spec.record.period_ns;
}

uint64_t capture_wait_period_ns(const struct capture *c, const struct process *p)
{
	const struct target *target = &c->spec.record.target;

	if (c->spec.is_history)
		return agents_wait_period_ns(c, p);
	if (!is_wall(c))
		return 0;
	if (!c->spec.requester.is_privileged && p->has_owner &&
	    p->owner_uid != c->spec.requester.uid)
		return 0;

	/* A sleeping process shows its cgroup only once it is swept. */
	bool may_match = p->cgroup_id == 0 && target->units.count + target->containers.count > 0;
	bool leads_to_command =
		(p->followers_after_exec & c->follower_bit) ||
		(target->kind == TARGET_CHILDREN && p->pid == (uint32_t)c->spec.requester.pid);
	return may_match || leads_to_command || capture_selects(c, p) ? c->spec.record.period_ns
	                                                              : 0;
}

static bool may_see(const struct capture *c, const struct sample_record *r)
{
	const struct requester *who = &c->spec.requester;

	return who->is_privileged || (r->owner_uid == who->uid && r->owner_gid == who->gid);
}

static bool selects_thread(const struct capture *c, const struct sample *sample)
{
	return may_see(c, sample->record) &&
	       target_matches_thread(&c->spec.record.target, sample->record->tid) &&
	       capture_selects(c, sample->process);
}

/* A waker may be of any process, and whose wait it ended shows only later. */
static uint64_t wait_interval_ns(const struct capture *c, const struct sample *sample)
{
	bool is_waker = sample->record->role == ROLE_WAKER;

	if (c->spec.is_history)
		return is_waker ? c->spec.record.period_ns
		                : agents_wait_period_ns(c, sample->process);
	return is_wall(c) && (is_waker ? may_see(c, sample->record) : selects_thread(c, sample))
	               ? c->spec.record.period_ns
	               : 0;
}

static uint64_t thinned_weight_ns(const struct sample_record *r, uint64_t period_ns)
{
	return sample_is_due(r->phase_ns, r->weight_ns, period_ns) ? MAX(r->weight_ns, period_ns)
	                                                           : 0;
}

uint64_t capture_weight_ns(const struct capture *c, const struct sample *sample)
{
	const struct sample_record *r = sample->record;

	if (sample->wait)
		return wait_interval_ns(c, sample);
	if (c->spec.is_history) {
		if (!(r->flags & SAMPLE_FOR_HISTORY))
			return 0;
		return r->clock == CLOCK_HISTORY
		               ? r->weight_ns
		               : thinned_weight_ns(r, enrolment_interval_ns(sample->process));
	}

	if (r->clock == CLOCK_HISTORY || r->time_ns < c->start_ns || r->time_ns > c->stop_ns)
		return 0;
	return selects_thread(c, sample) ? thinned_weight_ns(r, c->spec.record.period_ns) : 0;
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
	bool has_news = samples > 0 || recording_writer_has_losses(c->writer);

	c->bytes.len = 0;
	int r = recording_writer_flush(c->writer, MOVE_VALUE(c->flushed_ns, end_ns), end_ns,
	                               &c->bytes);
	if (r == 0)
		r = c->spec.sink.write(c->bytes.data, c->bytes.len, c->spec.sink.userdata);
	if (r >= 0 && has_news && c->spec.sink.sync)
		c->spec.sink.sync(c->spec.sink.userdata);
	if (r < 0) {
		c->environment->losses.store_write += samples;
		buffer_release(&c->bytes);
	}
	return (r != 0 || recording_writer_full(c->writer)) && begin_segment(c, r < 0) == 0;
}

/* The history takes a tick twice for an agent that asks for wall-clock samples, once for each view.
 */
static void add_tick(struct capture *c, const struct sample *sample, struct recording_sample *entry)
{
	if (!is_wall(c))
		recording_writer_sample(c->writer, entry);
	if (is_wall(c) || (c->spec.is_history && enrolment_wants_wall(sample->process))) {
		entry->kind = SAMPLE_WALL_RUNNING;
		entry->interval_ns = c->spec.is_history ? entry->weight_ns : 0;
		recording_writer_sample(c->writer, entry);
	}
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
	if (!sample->wait) {
		add_tick(c, sample, &entry);
	} else if (sample->record->role == ROLE_WAKER) {
		wall_note_waker(&c->wakers, sample->wait, &entry);
	} else {
		entry.interval_ns = c->spec.is_history ? weight_ns : 0;
		wall_add_wait(c->writer, &c->wakers,
		              &(struct wall_window){ c->start_ns, c->stop_ns, weight_ns },
		              sample->wait, &entry);
	}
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
