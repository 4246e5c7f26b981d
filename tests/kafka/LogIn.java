import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;

/** Logs in with the client settings in a file, and prints the cluster's id. */
public final class LogIn {
    private LogIn() {}

    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(arguments[0]))) {
            settings.load(file);
        }
        try (Admin admin = Admin.create(settings)) {
            System.out.println(admin.describeCluster().clusterId().get());
        }
    }
}
