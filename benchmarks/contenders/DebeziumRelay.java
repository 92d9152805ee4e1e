import static java.nio.charset.StandardCharsets.UTF_8;

import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.connect.source.SourceRecord;

/** Debezium's embedded engine, producing to Kafka. Each argument is a property, as name=value. */
public class DebeziumRelay {
    record Sent(RecordChangeEvent<SourceRecord> event, Future<?> acknowledgement) {}

    public static void main(String[] arguments) {
        Properties engine = new Properties(), kafka = new Properties();
        for (String argument : arguments) {
            String[] pair = argument.replaceFirst("^producer\\.", "").split("=", 2);
            (argument.startsWith("producer.") ? kafka : engine).put(pair[0], pair[1]);
        }
        engine.put("database.password", System.getenv("PGPASSWORD"));
        var producer = new KafkaProducer<>(kafka, new StringSerializer(), new ByteArraySerializer());
        var inFlight = new ArrayDeque<Sent>();

        DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
                .using(engine)
                .notifying((events, committer) -> {
                    for (var event : events) {
                        inFlight.add(new Sent(event, producer.send(toKafka(event.record()), DebeziumRelay::check)));
                    }
                    // As in Kafka Connect, the offset follows the acknowledgements and no batch waits for them.
                    Sent last = null;
                    while (!inFlight.isEmpty() && inFlight.peek().acknowledgement().isDone()) {
                        last = inFlight.remove();
                    }
                    if (last != null) {
                        committer.markProcessed(last.event());
                    }
                    committer.markBatchFinished();
                })
                .using((success, message, error) -> check(message, error))
                .build()
                .run();
    }

    static ProducerRecord<String, byte[]> toKafka(SourceRecord routed) {
        byte[] payload = routed.value() instanceof ByteBuffer buffer ? buffer.array() : (byte[]) routed.value();
        var record = new ProducerRecord<>(routed.topic(), (String) routed.key(), payload);
        for (var header : routed.headers()) {
            String name = header.key().equals("id") ? "task-id" : header.key();
            if (name.startsWith("task-")) {
                record.headers().add(name, header.value().toString().getBytes(UTF_8));
            }
        }
        return record;
    }

    static void check(Object outcome, Throwable error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }
}
