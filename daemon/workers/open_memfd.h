/* open_memfd.h - the child's half of workers_open_memfd. */
#pragma once

struct job_call;

int open_memfd_job(struct job_call *call);
