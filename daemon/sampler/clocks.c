/* clocks.c - keeps a cpu-clock perf event ticking on every online CPU, for each sampling clock. */
#include "daemon/sampler/clocks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "daemon/sampler/sampler.h"
#include "daemon/workers/workers.h"

#define FAULT_LINK SAMPLE_CLOCKS

struct clocks {
	struct workers *workers;
	int program;
	int fault_program;
	bool follows_faults;
	unsigned cpus;
	uint64_t period_ns[SAMPLE_CLOCKS];
	int links[][FAULT_LINK + 1]; /* For each CPU. A link keeps its event alive. */
};

int clocks_new(struct workers *workers, struct sampler *sampler, struct clocks **ret)
{
	unsigned cpus = sampler_possible_cpus(sampler);
	struct clocks *c = calloc(1, sizeof(*c) + cpus * sizeof(c->links[0]));

	if (!c)
		return -ENOMEM;
	c->workers = workers;
	c->program = sampler_tick_program(sampler);
	c->fault_program = sampler_fault_program(sampler);
	c->cpus = cpus;
	memset(c->links, 0xff, cpus * sizeof(c->links[0]));
	*ret = c;
	return 0;
}

void clocks_free(struct clocks *c)
{
	if (!c)
		return;
	for (enum sample_clock clock = 0; clock < SAMPLE_CLOCKS; clock++)
		clocks_set_period(c, clock, 0);
	clocks_follow_faults(c, false);
	free(c);
}

static int restart(struct clocks *c, enum sample_clock clock, unsigned cpu)
{
	int *link = &c->links[cpu][clock];

	closep(link);
	*link = -1;
	if (c->period_ns[clock] == 0)
		return 0;

	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = c->period_ns[clock],
		.exclude_idle = 1,
	};
	CLEANUP(closep) int event = workers_perf_event_open(c->workers, &attr, (int)cpu);
	if (event == -ENODEV)
		return 0; /* Offline. */
	if (event < 0)
		return log_failure(event,
		                   "Cannot sample CPU %u: perf_event_open: %s. Run as root, or "
		                   "grant CAP_PERFMON and CAP_SYS_ADMIN.",
		                   cpu, strerror(-event));

	LIBBPF_OPTS(bpf_link_create_opts, options,
	            .perf_event.bpf_cookie = c->period_ns[clock] << COOKIE_PERIOD_SHIFT | clock);
	int r = bpf_link_create(c->program, event, BPF_PERF_EVENT, &options);
	if (r < 0)
		return log_failure(r,
		                   "Cannot attach the sampler to CPU %u: %s. Run `profctl doctor`.",
		                   cpu, strerror(-r));
	*link = r;
	return 0;
}

int clocks_set_period(struct clocks *c, enum sample_clock clock, uint64_t period_ns)
{
	int r = 0;

	if (c->period_ns[clock] == period_ns)
		return 0;

	c->period_ns[clock] = period_ns;
	for (unsigned cpu = 0; cpu < c->cpus && r == 0; cpu++)
		r = restart(c, clock, cpu);
	if (r == 0)
		return 0;

	c->period_ns[clock] = 0;
	for (unsigned cpu = 0; cpu < c->cpus; cpu++)
		restart(c, clock, cpu);
	return r;
}

/* If this fails, samples in page faults only keep their native stacks. */
static void restart_faults(struct clocks *c, unsigned cpu)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		.sample_period = 1,
		.exclude_kernel = 1,
	};
	int *link = &c->links[cpu][FAULT_LINK];

	closep(link);
	*link = -1;
	if (!c->follows_faults)
		return;

	CLEANUP(closep) int event = workers_perf_event_open(c->workers, &attr, (int)cpu);
	*link = event < 0 ? event : bpf_link_create(c->fault_program, event, BPF_PERF_EVENT, NULL);
	if (*link < 0)
		log_debug("Cannot follow page faults on CPU %u: %s.", cpu, strerror(-*link));
}

void clocks_follow_faults(struct clocks *c, bool on)
{
	if (MOVE_VALUE(c->follows_faults, on) == on)
		return;
	for (unsigned cpu = 0; cpu < c->cpus; cpu++)
		restart_faults(c, cpu);
}

void clocks_restart_cpu(struct clocks *c, unsigned cpu)
{
	restart_faults(c, cpu);
	for (enum sample_clock clock = 0; clock < SAMPLE_CLOCKS; clock++)
		restart(c, clock, cpu);
}
