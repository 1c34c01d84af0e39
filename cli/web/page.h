/* page.h - the page that cli/web/bundle makes, compiled in. */
#pragma once

/* As it stands, it asks its server for history. A profile may be written after it instead. */
extern const char page_html[];
