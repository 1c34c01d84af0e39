/* tls_library.c - a library whose thread-local storage is allocated on first use. */
static __thread volatile char storage[4096];

void touch_tls(void)
{
	for (int i = 0; i < 20000; i++)
		storage[i % sizeof(storage)]++;
}
