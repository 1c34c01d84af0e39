/* rescan.c - fills in from /proc what the side band did not show. */
#include "daemon/process/rescan.h"

#include <errno.h>

#include "base/clock.h"
#include "daemon/process/mirror.h"
#include "daemon/workers/proc_scan.h"

static void merge(struct process *p, const struct scanned_process *scanned)
{
	/* A reading that a fork or an exec overtook is of another program. */
	if (p->since_ns > scanned->read_ns || !p->space_is_unknown)
		return;

	p->space_is_unknown = false;
	p->parent_pid = (uint32_t)scanned->parent_pid;
	if (scanned->live_tid != scanned->pid) {
		p->main_thread_has_exited = true;
		p->may_be_dead_ns = scanned->read_ns;
	}
	process_set_comm(p, scanned->comm);

	const struct process *parent = processes_find(p->table, p->parent_pid);
	if (parent && p->since_ns == 0)
		p->followers |= parent->followers;

	for (size_t i = 0; i < scanned->mapping_count && !p->space_is_unknown; i++) {
		const struct scanned_mapping *m = &scanned->mappings[i];
		struct sideband_event event = {
			.time_ns = scanned->read_ns,
			.start = m->start,
			.end = m->end,
			.offset = m->offset,
			.file = { .device = m->device, .inode = m->inode, .path = m->path },
		};

		/* What the side band has shown since the gap is at least as fresh. */
		if (!address_space_overlap(p->space, m->start, m->end))
			processes_add_mapping(p, &event);
	}
	mirror_refresh(p);
}

static void on_any_process(const struct scanned_process *scanned, void *userdata)
{
	struct processes *all = userdata;
	uint32_t pid = (uint32_t)scanned->pid;

	all->hooks.catch_up(all->hooks.userdata);

	struct process *p = processes_find(all, pid);
	if (!p && all->by_pid.count < PROCESSES_MAX)
		p = processes_add_unknown(all, pid);
	if (p)
		merge(p, scanned);
}

static void on_all_done(int result, void *userdata)
{
	struct processes *all = userdata;

	all->full_scan = NULL;
	if (result < 0)
		all->wants_full_scan = true;
	all->hooks.progress(all->hooks.userdata);
}

void rescan_all(struct processes *all)
{
	static const struct proc_scan_callbacks callbacks = { on_any_process, on_all_done };

	if (all->full_scan)
		return;
	all->full_scan_ns = monotonic_ns();
	all->wants_full_scan =
		proc_scan_start(all->workers, 0, &callbacks, all, &all->full_scan) < 0;
}

void rescan_cancel_all(struct processes *all)
{
	proc_scan_cancel(MOVE_PTR(all->full_scan));
}

static void on_one_process(const struct scanned_process *scanned, void *userdata)
{
	struct process *p = userdata;

	p->table->hooks.catch_up(p->table->hooks.userdata);
	if (p->is_current)
		merge(p, scanned);
}

static void on_one_done(int result, void *userdata)
{
	struct process *p = userdata;
	const struct process_hooks *hooks = &p->table->hooks;

	p->is_being_scanned = false;
	if (result == -ESRCH && !p->may_be_dead_ns)
		p->may_be_dead_ns = p->scanned_ns;
	process_unref(p);
	hooks->progress(hooks->userdata);
}

bool rescan_process(struct process *p)
{
	static const struct proc_scan_callbacks callbacks = { on_one_process, on_one_done };

	if (p->is_being_scanned)
		return true;

	uint64_t now_ns = monotonic_ns();
	if (!p->is_current || now_ns - p->scanned_ns < NS_PER_S)
		return false;
	p->scanned_ns = now_ns;
	if (proc_scan_start(p->table->workers, (pid_t)p->pid, &callbacks, p, NULL) < 0)
		return false;

	/* The scan's own reference: catching up may retire the process under it. */
	process_ref(p);
	p->is_being_scanned = true;
	return true;
}
