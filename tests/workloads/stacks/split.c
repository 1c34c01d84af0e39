/* split.c - spends 60%, 30% and 10% of a CPU second in three functions, and prints its CPU time. */
#include <stdio.h>

#include "busy.h"

static double cpu_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

#define DEFINE_SHARE(name)                                                                         \
	SEPARATE static void name(double until)                                                    \
	{                                                                                          \
		while (cpu_seconds() < until)                                                      \
			count(20000);                                                              \
	}
DEFINE_SHARE(sixty)
DEFINE_SHARE(thirty)
DEFINE_SHARE(ten)

int main(void)
{
	for (int round = 0; round < 10; round++) {
		double start = 0.1 * round;

		sixty(start + 0.06);
		thirty(start + 0.09);
		ten(start + 0.1);
	}
	printf("%f\n", cpu_seconds());
	return 0;
}
