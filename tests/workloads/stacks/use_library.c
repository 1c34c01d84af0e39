/* use_library.c - calls library.c. */
void library_enter(void);

int main(void)
{
	library_enter();
	return 0;
}
