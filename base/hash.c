/* hash.c - hashes for in-memory tables. */
#include "base/hash.h"

#include <sys/random.h>
#include <xxhash.h>

#include "base/clock.h"

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) != sizeof(seed))
		seed = monotonic_ns();
}

uint64_t hash_bytes(const void *data, size_t len, uint64_t salt)
{
	return XXH3_64bits_withSeed(data, len, seed ^ hash_u64(salt));
}
