/* offsets.h - compares what an adapter assumes with a runtime's headers. */
#pragma once

#include <stddef.h>
#include <stdio.h>

static int mismatches;

#define SAME(assumed, real)                                                                        \
	if ((long long)(assumed) != (long long)(real))                                             \
	mismatches += printf("%s is %lld, but %s is %lld\n", #assumed, (long long)(assumed),       \
	                     #real, (long long)(real)) > 0
#define AT(assumed, type, member) SAME(assumed, offsetof(type, member))
