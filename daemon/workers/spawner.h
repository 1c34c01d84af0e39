/* spawner.h - the small privileged process that forks the workers. */
#pragma once

/* Serves channel until the main process closes it, then ends the workers and exits. */
_Noreturn void spawner_run(int channel);
