import java.lang.reflect.Field;
import java.net.InetAddress;
import org.apache.rocketmq.common.utils.StartAndShutdown;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.proxy.ProxyStartup;
import org.apache.rocketmq.proxy.config.ConfigurationManager;
import org.apache.rocketmq.proxy.grpc.GrpcServerBuilder;
import org.apache.rocketmq.proxy.grpc.v2.GrpcMessagingApplication;
import org.apache.rocketmq.proxy.service.cert.TlsCertificateManager;

/**
 * RocketMQ's name server, broker and gRPC proxy in one JVM, listening on loopback alone.
 *
 * <p>The stock launcher has no setting that keeps three ports off the other interfaces. Two of them,
 * gRPC and replication, ask the JDK for its wildcard address, so we make that loopback. The third is
 * the proxy's listener for older clients, which we leave out.
 */
public class LoopbackRocketMQ extends ProxyStartup {
    public static void main(String[] arguments) {
        try {
            var addresses = field(InetAddress.class, "impl").get(null);
            field(addresses.getClass(), "anyLocalAddress").set(addresses, InetAddress.getLoopbackAddress());
            NamesrvStartup.main0(new String[] {"-c", "namesrv.properties"});
            startProxy();
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static void startProxy() throws Exception {
        initConfiguration(parseCommandLineArgument(new String[] {"-pm", "local", "-pc", "proxy.json"}));
        var application = GrpcMessagingApplication.create(createMessagingProcessor());
        var broker = (StartAndShutdown) field(ProxyStartup.class, "PROXY_START_AND_SHUTDOWN").get(null);
        int port = ConfigurationManager.getProxyConfig().getGrpcServerPort();
        var server = GrpcServerBuilder.newBuilder(createServerExecutor(), port, new TlsCertificateManager())
            .addService(application)
            .configInterceptor()
            .build();

        broker.start();  // it adds its own shutdown hook
        application.start();
        server.start();
    }

    private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        var field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
