import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import weft.Worker;

/** A user's program: opens a worker, and prints the files that the process has loaded. */
final class Maps {
    private Maps() {
    }

    public static void main(String[] arguments) throws IOException {
        Worker worker = Worker.create();
        System.out.print(Files.readString(Path.of("/proc/self/maps")));
        worker.close();
    }
}
