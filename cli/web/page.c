/* page.c - compiles the page in. mk/web.mk tells the assembler where to find it. */
#include "cli/web/page.h"

__asm__(".pushsection .rodata\n"
        ".global page_html\n"
        "page_html:\n"
        ".incbin \"page.html\"\n"
        ".byte 0\n"
        ".popsection\n");
