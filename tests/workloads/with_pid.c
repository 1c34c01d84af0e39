/* with_pid.c - with_pid PID PROGRAM [ARGUMENT...] runs a program under a chosen pid. */
#include <err.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "give a pid and a program");

	pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
	struct clone_args args = { .exit_signal = SIGCHLD,
		                   .set_tid = (uintptr_t)&pid,
		                   .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &args, sizeof(args));
	int status;

	if (child == 0) {
		execv(argv[2], argv + 2);
		err(1, "%s", argv[2]);
	}
	if (child < 0 || waitpid(pid, &status, 0) < 0)
		err(1, "pid %d", pid);
	return status != 0;
}
