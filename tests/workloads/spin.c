/* spin.c - burns CPU in main -> spin_outer -> spin_inner, for SECONDS of CPU time or for ever. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long counter;

__attribute__((noipa)) static void spin_inner(void)
{
	for (int i = 0; i < 1000000; i++)
		counter++;
}

__attribute__((noipa)) static void spin_outer(double seconds)
{
	while (seconds <= 0 || (double)clock() < seconds * CLOCKS_PER_SEC)
		spin_inner();
}

int main(int argc, char **argv)
{
	spin_outer(argc > 1 ? strtod(argv[1], NULL) : 0);
	return 0;
}
