/* gaps.c - watches the clock for SECONDS, 32 frames deep, and prints how many microseconds a second
 * went to interrupts. It is the median of half-second windows, which leaves rare ones out. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 28            /* With libc's start and the clock, 32. */
#define WINDOW_NS 526315789 /* Ten ticks at 19 Hz. */
#define WINDOWS_MAX 1024
#define SHORTEST_GAP_NS 400
#define LONGEST_GAP_NS 300000 /* Anything longer is another task's turn. */

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noipa)) static int64_t stolen_ns(int depth)
{
	if (depth > 0) {
		volatile int64_t result = stolen_ns(depth - 1);

		return result;
	}

	int64_t last = now_ns(), end = last + WINDOW_NS, stolen = 0;
	while (last < end) {
		int64_t now = now_ns(), gap = now - last;

		if (gap > SHORTEST_GAP_NS && gap < LONGEST_GAP_NS)
			stolen += gap;
		last = now;
	}
	return stolen;
}

static int compare(const void *a, const void *b)
{
	const int64_t *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

int main(int argc, char **argv)
{
	static int64_t windows[WINDOWS_MAX];
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
	size_t count = 0;

	do
		windows[count++] = stolen_ns(DEPTH);
	while (count < WINDOWS_MAX && (double)count * WINDOW_NS < seconds * 1e9);

	qsort(windows, count, sizeof(*windows), compare);
	int64_t median = windows[count / 2];
	printf("stolen %.1f\n", (double)median * 1e6 / WINDOW_NS);
	return 0;
}
