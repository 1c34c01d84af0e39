/* cgo.c - the C half of the Go workload. */
void goCallback(void);

void c_compute(void)
{
	for (volatile long i = 0; i < 1000000; i++)
		continue;
}

void c_call_back(void)
{
	goCallback();
	__asm__ volatile("");
}
