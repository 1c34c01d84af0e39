/* demangle.h - turns a linker's symbol into the name that a programmer wrote. */
#pragma once

#define DEMANGLED_NAME_BYTES 1024

/* Writes the name without symbol version, arguments or Rust's hash. A longer one is cut. */
void demangle(const char *symbol, char name[static DEMANGLED_NAME_BYTES]);
