import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** Arguments: Flink's settings file, the control port, the brokers, the checkpoint directory. */
public final class Cluster {
    public static void main(String[] arguments) {
        try {
            MiniCluster cluster = start(Path.of(arguments[0]));
            // The control port opens last, which tells the harness that the cluster is up.
            new ControlServer(cluster, arguments[2], Path.of(arguments[3]))
                    .listen(Integer.parseInt(arguments[1]));
        } catch (Exception error) {
            // Flink's threads would keep a half-started process alive.
            error.printStackTrace();
            System.exit(1);
        }
    }

    private static MiniCluster start(Path settingsFile) throws Exception {
        Properties properties = new Properties();
        try (Reader reader = Files.newBufferedReader(settingsFile)) {
            properties.load(reader);
        }
        Configuration settings = ConfigurationUtils.createConfiguration(properties);
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setNumSlotsPerTaskManager(settings.get(TaskManagerOptions.NUM_TASK_SLOTS))
                .build());
        cluster.start();
        return cluster;
    }
}
