import java.net.URL;
import java.net.URLClassLoader;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/** Threads, garbage, exceptions and class loading for args[0] seconds. Prints the distinct results. */
public class Churn {
    /** Loaded anew for each thread, and so compiled, deoptimised and unloaded over and over. */
    public static class Job implements IntToLongFunction {
        static int descend(int depth, int[] array) {
            return depth == 0 ? array[0] : 1 + descend(depth - 1, array);
        }

        public long applyAsLong(int seed) {
            long total = 0;
            for (int i = 0; i < 400; i++) {
                try {
                    total += descend(i % 60, i % 7 == 0 ? null : new int[1000]);
                } catch (NullPointerException e) {
                    total += seed;
                }
                total += IntStream.range(0, 50).mapToObj(n -> "n" + n).mapToInt(String::hashCode).sum();
            }
            return total;
        }
    }

    static long runFreshJob(int seed) {
        URL[] path = {Churn.class.getProtectionDomain().getCodeSource().getLocation()};
        try (var loader = new URLClassLoader(path, null)) {
            Object job = loader.loadClass("Churn$Job").getConstructor().newInstance();
            return ((IntToLongFunction) job).applyAsLong(seed);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        var results = new TreeSet<Long>();
        long end = System.nanoTime() + (long) (Double.parseDouble(args[0]) * 1e9);
        do {
            var total = new AtomicLong();
            var threads = new Thread[4];
            for (int i = 0; i < threads.length; i++) {
                int seed = i;
                threads[i] = new Thread(() -> total.addAndGet(runFreshJob(seed)));
                threads[i].start();
            }
            System.gc();
            for (Thread thread : threads) thread.join();
            results.add(total.get());
        } while (System.nanoTime() < end);
        System.out.println(results);
    }
}
