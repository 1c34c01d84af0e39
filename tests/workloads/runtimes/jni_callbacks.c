/* jni_callbacks.c - the native methods of Callbacks.java. */
#include <jni.h>
#include <time.h>

static volatile unsigned long counter;

__attribute__((noipa)) static void spin_in_c(void)
{
	for (int i = 0; i < 500000; i++)
		counter++;
}

JNIEXPORT void Java_Callbacks_inner(JNIEnv *jni, jclass class)
{
	spin_in_c();
	counter++;
}

JNIEXPORT void Java_Callbacks_outer(JNIEnv *jni, jclass class)
{
	jmethodID callback = (*jni)->GetStaticMethodID(jni, class, "callback", "()V");
	struct timespec start, now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do {
		spin_in_c();
		(*jni)->CallStaticVoidMethod(jni, class, callback);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
	         600000000);
}
