/** Sleeps ten times, for two seconds in all. */
public class Naps {
    static void nap() throws InterruptedException {
        Thread.sleep(200);
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 10; i++) {
            nap();
        }
    }
}
