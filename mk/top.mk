# `profctl top` draws through curses.
CLI_LIBS += -lncursesw -ltinfo
