/* job_handlers.c - lists all that the main process can ask a privileged child to do. */
#include "daemon/index/identify.h"
#include "daemon/index/kallsyms.h"
#include "daemon/index/perf_map_read.h"
#include "daemon/workers/job.h"
#include "daemon/workers/open_memfd.h"
#include "daemon/workers/proc_read.h"
#include "daemon/workers/renumber.h"

const job_handler job_handlers[JOB_KIND_COUNT] = {
	[JOB_OPEN_MEMFD] = open_memfd_job,       [JOB_SCAN_PROC] = proc_read_job,
	[JOB_IDENTIFY_FILE] = identify_job,      [JOB_READ_KERNEL_SYMBOLS] = kallsyms_job,
	[JOB_READ_PERF_MAP] = perf_map_read_job, [JOB_RENUMBER] = renumber_job,
};
