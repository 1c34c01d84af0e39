/** Calls C, which calls back into Java, which calls C again. args[0] is the library. */
public class Callbacks {
    static volatile long counter;

    static native void outer();

    static native void inner();

    static void callback() {
        for (int i = 0; i < 200_000; i++) counter++;
        inner();
    }

    public static void main(String[] args) {
        System.load(args[0]);
        outer();
    }
}
