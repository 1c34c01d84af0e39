/* tall_stack.c - spins on top of 100 frames of a page each, which it never touches again. */
#include <stdio.h>

#define FRAMES 100

static volatile unsigned long counter;

__attribute__((noipa)) static void climb(int frames) /* NOLINT(misc-no-recursion) */
{
	volatile char page[4096];

	page[0] = 0;
	if (frames > 0) {
		climb(frames - 1);
	} else {
		puts("ready");
		fflush(stdout);
		while (!page[0])
			counter++;
	}
	counter++;
}

int main(void)
{
	climb(FRAMES);
	return 0;
}
