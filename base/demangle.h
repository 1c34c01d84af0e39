/* demangle.h - turns a linker's symbol into the name that a programmer wrote. */
#pragma once

#define DEMANGLED_NAME_BYTES 1024

/* Writes the name without symbol version, arguments or Rust's hash. A longer one is cut. */
void demangle(const char *symbol, char name[static DEMANGLED_NAME_BYTES]);

/* Orders two symbols of one function, with the one that a caller would have written first:
 * malloc before __libc_malloc. */
int compare_aliases(const char *a, const char *b);
