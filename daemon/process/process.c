/* process.c - the lifetime of one process's record. */
#include "daemon/process/process.h"

#include "daemon/agents/agent.h"
#include "daemon/index/perf_map.h"
#include "daemon/workers/workers.h"

struct process *process_new(struct processes *table, uint32_t pid, uint64_t since_ns)
{
	struct process *p = malloc(sizeof(*p));

	if (!p)
		return NULL;
	*p = (struct process){ .table = table, .references = 1, .pid = pid, .since_ns = since_ns };
	process_renew_serial(p);
	return p;
}

struct process *process_ref(struct process *p)
{
	p->references++;
	return p;
}

void process_unref(struct process *p)
{
	if (!p || --p->references > 0)
		return;
	job_cancel(p->agent_job);
	agent_free(p->agent);
	perf_map_free(p->perf_map);
	address_space_unref(p->space);
	free(p);
}

void process_set_comm(struct process *p, const char *comm)
{
	snprintf(p->comm, sizeof(p->comm), "%.*s", COMM_BYTES - 1, comm);
}

void process_renew_serial(struct process *p)
{
	static uint64_t last_serial;

	p->serial = ++last_serial;
}
