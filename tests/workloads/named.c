/* named.c - burns CPU in a static function called -DHOT=NAME, as a program or as a library.
 *
 *	named [SECONDS]    0 or nothing is for ever
 *	named orphaned     a worker burns for ever, and the main thread ends
 *
 * The program takes NAME as its process name, so that a test can tell what really ran. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#define TEXT_OF(name) #name
#define TEXT(macro) TEXT_OF(macro)

static volatile unsigned long counter;

__attribute__((noipa)) static void HOT(void)
{
	for (int i = 0; i < 200000; i++)
		counter++;
}

void burn(double seconds);

__attribute__((noipa)) void burn(double seconds)
{
	double end = (double)clock() + seconds * CLOCKS_PER_SEC;

	while (seconds <= 0 || (double)clock() < end)
		HOT();
}

static void *worker(void *unused)
{
	burn(0);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	prctl(PR_SET_NAME, TEXT(HOT));
	if (argc > 1 && strcmp(argv[1], "orphaned") == 0) {
		pthread_create(&thread, NULL, worker, NULL);
		pthread_exit(NULL);
	}
	burn(argc > 1 ? strtod(argv[1], NULL) : 0);
	return 0;
}
