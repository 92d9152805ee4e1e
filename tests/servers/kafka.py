import logging
import time
from contextlib import closing

from .certificates import issue_certificate
from .process import HOST, PATIENCE, Server, assignments, free_port, listens, unique
from .supply import java

VERSION = "4.4.0"
ARTIFACTS = [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:2.0.20"]
CLUSTER_ID = "b3V0Ym94LXRocm93YXdheQ"

_silence = logging.Logger(__name__, logging.CRITICAL + 1)


class KafkaBroker(Server):
    """One KRaft node that is both broker and controller. It creates no topic by itself."""

    sasl_username = "outbox"
    sasl_password = "throwaway-password"

    def __init__(self, jvm=("-Xmx512m", "-XX:TieredStopAtLevel=1")):
        """By default the JVM compiles little, and so starts quickly."""
        super().__init__()
        self.port, self._sasl_port, self._controller_port = free_port(), free_port(), free_port()
        self.address = f"{HOST}:{self.port}"
        self.sasl_address = f"{HOST}:{self._sasl_port}"
        self._jvm = jvm

    def install(self):
        self._java = java(f"kafka-{VERSION}", ARTIFACTS)

    def new_topic(self, partitions=3, name=None, config=None):
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import NewTopic

        name = name or unique("topic")
        config = {key: str(value) for key, value in (config or {}).items()}
        admin = self._admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result(PATIENCE)
        self._wait_until(lambda: len(self._ends(admin, name)) == partitions, despite=KafkaException)
        return name

    def configure_topic(self, name, config):
        """Changes these settings and keeps the others."""
        from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

        config = {key: str(value) for key, value in config.items()}
        entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in config.items()]
        change = ConfigResource("topic", name, incremental_configs=entries)
        admin = self._admin()
        admin.incremental_alter_configs([change])[change].result(PATIENCE)

        def applied():
            topic = ConfigResource("topic", name)
            found = admin.describe_configs([topic])[topic].result(PATIENCE)
            return all(found[key].value == value for key, value in config.items())

        self._wait_until(applied)

    def delete_topic(self, name):
        admin = self._admin()
        admin.delete_topics([name])[name].result(PATIENCE)
        self._wait_until(lambda: name not in admin.list_topics(timeout=PATIENCE).topics)

    def read(self, topic):
        """Every message now in the topic, in order within each partition."""
        from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

        ends = self._ends(self._admin(), topic)
        unread = {partition for partition, end in ends.items() if end > 0}
        settings = {
            "group.id": "reader",  # required, but never joined
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        messages = []
        with closing(Consumer(self._client_settings() | settings)) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            deadline = time.monotonic() + PATIENCE
            while unread:
                if time.monotonic() > deadline:
                    raise self._failure(f"did not serve all of {topic}")
                for message in consumer.consume(10_000, 0.02):
                    partition, error = message.partition(), message.error()
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if error or message.offset() >= ends[partition]:
                        unread.discard(partition)
                    else:
                        messages.append(message)
        return messages

    def _prepare(self):
        issue_certificate(self.folder)
        controller = f"{HOST}:{self._controller_port}"
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.sasl_address}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self.folder / "data",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                "org.apache.kafka.common.security.plain.PlainLoginModule required "
                f'user_{self.sasl_username}="{self.sasl_password}";'
            ),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**22,
            "broker.heartbeat.interval.ms": 500,
        }
        self._write("server.properties", *assignments(settings))
        arguments = ["format", "-t", CLUSTER_ID, "-c", "server.properties"]
        self._run(*self._java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", *arguments)

    def _launch(self):
        from confluent_kafka import KafkaException

        options = [*self._jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._spawn(*self._java, *options, "kafka.Kafka", "server.properties")
        self._wait_until(lambda: listens(self.port) and listens(self._sasl_port))
        admin = self._admin()

        def serves_every_topic():
            cluster = admin.list_topics(timeout=2)
            return cluster.brokers and all(self._ends(admin, topic) for topic in cluster.topics)

        self._wait_until(serves_every_topic, despite=KafkaException)

    def _client_settings(self):
        return {"bootstrap.servers": self.address, "logger": _silence}

    def _admin(self):
        from confluent_kafka.admin import AdminClient

        return AdminClient(self._client_settings())

    def _ends(self, admin, topic):
        """Each partition's end offset, which only a partition that has a leader can tell."""
        from confluent_kafka import KafkaException, TopicPartition
        from confluent_kafka.admin import OffsetSpec

        found = admin.list_topics(topic, timeout=PATIENCE).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        latest = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in found.partitions}
        return {key.partition: end.result(PATIENCE).offset for key, end in admin.list_offsets(latest).items()}
