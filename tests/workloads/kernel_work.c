/* kernel_work.c - spends SECONDS of CPU time (0 is for ever) in code that the kernel loads.
 *
 *	kernel_work bpf NAME SECONDS         in a BPF program of that name, which is not attached
 *	kernel_work hash ALGORITHM SECONDS   in the module that has that hash */
#include <err.h>
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define INSTRUCTIONS 1000

static char data[65536];

static int load_program(const char *name)
{
	static struct bpf_insn code[INSTRUCTIONS] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K } };
	union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
		                .insns = (uintptr_t)code,
		                .insn_cnt = INSTRUCTIONS,
		                .license = (uintptr_t) "MIT" };

	for (int i = 1; i < INSTRUCTIONS - 1; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3 };
	code[INSTRUCTIONS - 1].code = BPF_JMP | BPF_EXIT;
	snprintf(load.prog_name, sizeof(load.prog_name), "%s", name);
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
}

static long run_program(int fd)
{
	union bpf_attr run = { .test = { .prog_fd = (uint32_t)fd,
		                         .data_in = (uintptr_t)data,
		                         .data_size_in = 64,
		                         .repeat = 1000 } };

	return syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run.test));
}

static int open_hash(const char *algorithm)
{
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	int fd = socket(AF_ALG, SOCK_SEQPACKET, 0);

	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", algorithm);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return accept(fd, NULL, NULL);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	int is_bpf = strcmp(argv[1], "bpf") == 0;
	int fd = is_bpf ? load_program(argv[2]) : open_hash(argv[2]);
	double seconds = strtod(argv[3], NULL);

	if (fd < 0)
		err(1, "%s", argv[2]);
	while (seconds <= 0 || (double)clock() < seconds * CLOCKS_PER_SEC)
		if ((is_bpf ? run_program(fd) : write(fd, data, sizeof(data))) < 0)
			err(1, "%s", argv[1]);
	return 0;
}
