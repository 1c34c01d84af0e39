/* screen.h - draws `profctl top` on the terminal and follows the reader's keys. */
#pragma once

#include "cli/top/window.h"

struct screen;

/* Takes over the terminal. -ENOTTY if its type is unknown. */
int screen_new(struct screen **ret);
/* Gives the terminal back. */
void screen_free(struct screen *s);
DEFINE_CLEANUP(struct screen *, screen_free)

/* Shows the window as it is now, unless the reader has paused. Returns 0 or -ENOMEM. */
int screen_update(struct screen *s, const struct window *w);

/* Takes the keys that are waiting, and a change of size. Returns 1 to quit, 0 or -ENOMEM. */
int screen_take_keys(struct screen *s, const struct window *w);
