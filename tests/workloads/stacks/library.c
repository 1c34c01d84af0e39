/* library.c - a hot static function right after an idle exported one, reached through a third. */
#include "busy.h"

SEPARATE int library_idle(int x)
{
	return x + 1;
}

SEPARATE static void library_hot(void)
{
	BE_BUSY();
}

SEPARATE void library_enter(void)
{
	library_hot();
	KEEP_FRAME();
}
