/* history.c - the always-on capture, whose sink is the store. */
#include "daemon/capture/history.h"

#include <errno.h>

#include "base/log.h"
#include "daemon/capture/budget.h"
#include "daemon/capture/captures.h"
#include "daemon/config.h"
#include "daemon/process/processes.h"
#include "daemon/sampler/clocks.h"
#include "daemon/sampler/sampler.h"
#include "proto/paths.h"

/* With a call each second, this makes it every fourth, and SIGKILL loses under 5 s. */
#define FLUSH_AFTER_NS (3500 * NS_PER_MS)
#define BUDGET_WINDOW_NS (10 * NS_PER_S)

struct history {
	struct captures *captures;
	struct capture *capture;
	struct store *store;
	uint32_t frequency_hz;
	uint64_t flushed_ns;
	uint64_t window_start_ns;
	uint64_t window_start_cost_ns;
};

static const struct config *config_of(const struct history *h)
{
	return h->captures->environment.config;
}

static struct store_limits limits_of(const struct config *config)
{
	return (struct store_limits){ config->retention.size_bytes, config->retention.age_ns };
}

static int write_to_store(const void *data, size_t len, void *userdata)
{
	struct history *h = userdata;
	int r = store_append(h->store, data, len);

	return r < 0 ? r : store_should_rotate(h->store);
}

static void sync_store(void *userdata)
{
	store_sync(((struct history *)userdata)->store);
}

static void end_segment(void *userdata)
{
	store_end_segment(((struct history *)userdata)->store);
}

static void begin_window(struct history *h, uint64_t now_ns)
{
	h->window_start_ns = now_ns;
	h->window_start_cost_ns = h->captures->drain_cpu_ns +
	                          sampler_counters(h->captures->processes->sampler).busy_ns;
}

static int set_frequency(struct history *h, uint32_t frequency_hz)
{
	h->frequency_hz = frequency_hz;
	begin_window(h, monotonic_ns());
	return clocks_set_period(h->captures->clocks, CLOCK_HISTORY, NS_PER_S / frequency_hz);
}

int history_new(struct captures *captures, struct history **ret)
{
	CLEANUP(history_freep) struct history *h = calloc(1, sizeof(*h));
	if (!h)
		return log_failure(-ENOMEM, "Out of memory.");
	h->captures = captures;

	struct store_limits limits = limits_of(config_of(h));
	int r = store_new(paths_state_dir(), &limits, &h->store);
	if (r < 0)
		return r;

	struct capture_spec spec = {
		.is_history = true,
		.record.period_ns = NS_PER_S / config_of(h)->frequency_hz,
		.sink = { .write = write_to_store,
		          .sync = sync_store,
		          .end_segment = end_segment,
		          .userdata = h },
	};
	r = captures_start(captures, &spec, &h->capture);
	if (r < 0)
		return log_failure(r, "Out of memory.");
	r = set_frequency(h, config_of(h)->frequency_hz);
	if (r < 0)
		return r;

	h->flushed_ns = monotonic_ns();
	*ret = MOVE_PTR(h);
	return 0;
}

void history_free(struct history *h)
{
	if (!h)
		return;
	if (h->capture) {
		history_flush(h);
		captures_remove(h->captures, h->capture);
	}
	store_free(h->store);
	free(h);
}

void history_reconfigure(struct history *h)
{
	struct store_limits limits = limits_of(config_of(h));

	store_set_limits(h->store, &limits);
	set_frequency(h, config_of(h)->frequency_hz);
	capture_rotate(h->capture, NS_PER_S / h->frequency_hz);
}

void history_flush(struct history *h)
{
	captures_count_losses(h->captures);
	capture_flush(h->capture);
	h->flushed_ns = monotonic_ns();
}

static void keep_to_budget(struct history *h, uint64_t now_ns, unsigned online_cpus)
{
	const struct config *config = config_of(h);
	uint64_t start_ns = h->window_start_ns, start_cost_ns = h->window_start_cost_ns;

	begin_window(h, now_ns);
	double cost = (double)(h->window_start_cost_ns - start_cost_ns) /
	              (double)((now_ns - start_ns) * MAX(online_cpus, 1U));
	uint32_t hz = budget_next_frequency(h->frequency_hz, config->frequency_hz, cost,
	                                    config->max_cpu_percent / 100);

	if (hz < h->frequency_hz)
		log_warning("Sampling used %.2f%% of the machine, so the rate drops to %u Hz. "
		            "Raise max_cpu_percent to allow more.",
		            cost * 100, hz);
	if (hz != h->frequency_hz)
		set_frequency(h, hz);
}

uint64_t history_flush_due_ns(const struct history *h)
{
	return h->flushed_ns + FLUSH_AFTER_NS;
}

void history_maintain(struct history *h, uint64_t now_ns, unsigned online_cpus)
{
	if (now_ns >= history_flush_due_ns(h))
		history_flush(h);

	/* What someone asked to have sampled faster is not the history's to pay for. */
	if (h->captures->fast_period_ns)
		begin_window(h, now_ns);
	else if (now_ns > h->window_start_ns + BUDGET_WINDOW_NS)
		keep_to_budget(h, now_ns, online_cpus);
}

uint32_t history_frequency_hz(const struct history *h)
{
	return h->frequency_hz;
}

struct store_status history_store_status(const struct history *h)
{
	return store_status(h->store);
}
