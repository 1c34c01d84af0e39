import java.io.FileInputStream;
import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.zip.Deflater;

/** Runs each of the situations in which Java frames are hard to get right, for a moment. */
public class Scenes {
    interface Step {
        void run() throws Exception;
    }

    static void repeat(Step step) throws Exception {
        var clock = ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + 150_000_000;
        while (clock.getCurrentThreadCpuTime() < end) step.run();
    }

    static void library() {
        var map = new HashMap<Integer, String>();
        for (int i = 0; i < 20_000; i++) map.put(i, "v" + i);
    }

    static void throughJni() {
        var deflater = new Deflater();
        deflater.setInput(new byte[1 << 18]);
        deflater.finish();
        deflater.deflate(new byte[1 << 16]);
        deflater.end();
    }

    static void inKernel() throws Exception {
        try (var random = new FileInputStream("/dev/urandom")) {
            random.read(new byte[1 << 18]);
        }
    }

    static void recurse(int depth) throws Exception {
        if (depth > 0) recurse(depth - 1);
        else repeat(Scenes::library);
    }

    static void onThread() {
        try {
            recurse(100);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        repeat(Scenes::library);
        repeat(Scenes::throughJni);
        repeat(Scenes::inKernel);
        var thread = new Thread(Scenes::onThread);
        thread.start();
        thread.join();
        for (int i = 0; i < 8; i++) System.gc();
    }
}
