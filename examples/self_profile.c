/* self_profile.c - a program that labels its work and saves its own profile.
 *
 *   cc self_profile.c $(pkg-config --cflags --libs libprofd) -o self_profile
 *   ./self_profile out.profd && profctl report out.profd --by tenant */
#include <fcntl.h>
#include <profd.h>
#include <stdio.h>
#include <unistd.h>

static volatile unsigned long checksum;

static ssize_t write_profile(const void *data, size_t size, void *context)
{
	return write(*(int *)context, data, size);
}

static int close_profile(void *context)
{
	return close(*(int *)context);
}

__attribute__((noinline)) static void serve(const char *tenant, unsigned long requests)
{
	profd_label_set("tenant", tenant);
	for (unsigned long i = 0; i < requests; i++)
		checksum = checksum * 31 + i;
	profd_label_set("tenant", NULL);
}

int main(int argc, char **argv)
{
	const char *path = argc > 1 ? argv[1] : "self.profd";
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	struct profd_options options = { .size = sizeof(options) };
	struct profd_counters counters = { .size = sizeof(counters) };

	if (fd < 0) {
		perror(path);
		return 1;
	}
	options.mode = PROFD_MODE_CALLGRAPH;
	options.context = &fd;
	profd_set_writer(write_profile);
	profd_set_on_stop(close_profile);
	if (profd_start(&options) != PROFD_SUCCESS) {
		perror("Cannot profile without a running profd, or root");
		return 1;
	}

	serve("acme", 150000000);
	serve("initech", 50000000);

	if (profd_stop() != PROFD_SUCCESS) {
		perror(path);
		return 1;
	}
	profd_report(&counters);
	printf("%llu samples in %s\n", (unsigned long long)counters.samples, path);
	return 0;
}
