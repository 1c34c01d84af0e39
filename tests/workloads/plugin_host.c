/* plugin_host.c - loads and runs libraries built from named.c, as its input says.
 *
 *	run NAME PATH SECONDS   replaces the library (unless PATH is -) and burns CPU in it as NAME
 *	hoard COUNT             makes so many lasting mappings, every eighth one executable
 *	churn COUNT             maps and unmaps its own file as code so many times
 *
 * Each command is answered with a line; for run, the address of the library's entry. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PAGE 4096

__attribute__((noipa)) static void run(const char *name, const char *path, const char *seconds)
{
	static void *library;

	if (strcmp(path, "-") != 0) {
		if (library)
			dlclose(library);
		library = dlopen(path, RTLD_NOW);
	}
	if (!library)
		errx(1, "%s", dlerror());

	void (*burn)(double) = (void (*)(double))dlsym(library, "burn");
	prctl(PR_SET_NAME, name);
	burn(strtod(seconds, NULL));
	prctl(PR_SET_NAME, "plugin_host");
	printf("%p\n", (void *)burn);
}

static void *map_page(int protection, int fd)
{
	void *page = mmap(NULL, PAGE, protection, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	return page;
}

static void make_mappings(long count, int keep)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	for (long i = 0; i < count; i++) {
		if (keep)
			map_page(i % 8 ? PROT_READ : PROT_READ | PROT_EXEC, fd);
		else
			munmap(map_page(PROT_READ | PROT_EXEC, fd), PAGE);
	}
	close(fd);
	puts("done");
}

int main(void)
{
	char line[1024], words[4][256];

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "%255s %255s %255s %255s", words[0], words[1], words[2],
		           words[3]) == 4)
			run(words[1], words[2], words[3]);
		else
			make_mappings(strtol(words[1], NULL, 10), strcmp(words[0], "hoard") == 0);
	}
	return 0;
}
