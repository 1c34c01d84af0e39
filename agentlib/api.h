/* api.h - what the rest of the library must tell the public API. */
#pragma once

/* A forked child starts idle: the profile, its thread and its on_stop stay with the parent. */
void api_after_fork(void);
