/* kallsyms.h - the job that turns /proc/kallsyms into an index, which it replies with. */
#pragma once

struct job_call;

/* -EACCES if the kernel hides its addresses. */
int kallsyms_job(struct job_call *call);
