/* hash.h - hashes for in-memory tables. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Seeded anew in each process, so that a profiled program cannot choose keys that collide.
 * Never store the result. */
uint64_t hash_bytes(const void *data, size_t len, uint64_t salt);

/* Spreads the bits of one integer; no two inputs share a result. */
static inline uint64_t hash_u64(uint64_t x)
{
	x = (x ^ x >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return x ^ x >> 29;
}
