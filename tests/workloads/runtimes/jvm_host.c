/* jvm_host.c - embeds the JVM, and runs Split.main: jvm_host CLASS_PATH_OPTION SECONDS. */
#include <jni.h>

int main(int argc, char **argv)
{
	JavaVMOption option = { argv[1] };
	JavaVMInitArgs arguments = { JNI_VERSION_10, 1, &option };
	JavaVM *vm;
	JNIEnv *jni;

	if (JNI_CreateJavaVM(&vm, (void **)&jni, &arguments) != JNI_OK)
		return 1;

	jclass split = (*jni)->FindClass(jni, "Split");
	jmethodID entry = (*jni)->GetStaticMethodID(jni, split, "main", "([Ljava/lang/String;)V");
	jobject words = (*jni)->NewObjectArray(jni, 1, (*jni)->FindClass(jni, "java/lang/String"),
	                                       (*jni)->NewStringUTF(jni, argv[2]));

	(*jni)->CallStaticVoidMethod(jni, split, entry, words);
	return (*vm)->DestroyJavaVM(vm);
}
