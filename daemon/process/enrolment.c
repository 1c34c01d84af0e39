/* enrolment.c - connects a process to the agent whose block it has mapped. */
#include "daemon/process/enrolment.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"
#include "daemon/agents/agent.h"
#include "daemon/process/mirror.h"
#include "daemon/workers/workers.h"

static int register_block(struct process *p, int fd)
{
	struct agent *agent = NULL;
	struct stat block;

	if (p->agent && agent_has_block(p->agent, fd)) {
		agent_refresh(p->agent);
		return 0;
	}

	/* A memfd belongs to the user who made it. */
	if (fstat(fd, &block) < 0)
		return -errno;
	int r = agent_new(fd, p->table->agent_host, block.st_uid, &agent);
	if (r < 0)
		return r;

	agent_free(p->agent);
	p->agent = agent;
	process_renew_serial(p);
	p->agent_uid = block.st_uid;
	return map_put(&p->table->with_agent, p->pid, p);
}

static void on_block_opened(int result, void *userdata)
{
	CLEANUP(closep) int fd = result;
	struct process *p = userdata;
	struct processes *all = p->table;

	p->agent_job = NULL;
	if (fd == -ENOENT)
		return;

	int r = fd < 0 ? fd : register_block(p, fd);
	if (r < 0) {
		all->refused_agents++;
		log_debug("Refused the agent of process %u: %s.", p->pid, strerror(-r));
		return;
	}
	all->hooks.agents_changed(all->hooks.userdata);
	mirror_waits(p, monotonic_ns());
	mirror_update(p, 0);
}

void enrolment_begin(struct process *p, uint64_t start, uint64_t end)
{
	job_cancel(MOVE_PTR(p->agent_job));
	if (workers_open_memfd(p->table->workers, (pid_t)p->pid, start, end, on_block_opened, p,
	                       &p->agent_job) < 0)
		p->table->refused_agents++;
}

void enrolment_end(struct process *p)
{
	struct processes *all = p->table;

	job_cancel(MOVE_PTR(p->agent_job));
	if (map_remove(&all->with_agent, p->pid))
		all->hooks.agents_changed(all->hooks.userdata);
}

void enrolment_refresh_all(struct processes *all)
{
	struct process *p;

	MAP_FOREACH(p, &all->with_agent)
		if (agent_refresh(p->agent) > 0)
			mirror_refresh(p);
	all->hooks.agents_changed(all->hooks.userdata);
}

uint64_t enrolment_interval_ns(const struct process *p)
{
	return p->agent ? agent_settings(p->agent)->interval_ns : 0;
}

bool enrolment_wants_wall(const struct process *p)
{
	return p->agent && agent_settings(p->agent)->event == AGENT_EVENT_WALL;
}
