import json
import pickle
import socket
import struct
import sys
from pathlib import Path

from .process import HOST, PATIENCE, Server, assignments, claim_port, free_port, listens, unique
from .supply import java, program

VERSION = "5.5.1"
ARTIFACTS = [f"org.apache.rocketmq:rocketmq-{part}:{VERSION}" for part in ("namesrv", "proxy")]
OPENED = ["java.net", "java.nio", "java.lang", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"]
HERE = Path(__file__).parent
CLUSTER = "DefaultCluster"
QUEUES = 4

# Request codes of the remoting protocol. Its admin tool would start a JVM for each request.
SET_OFFSET, CREATE_TOPIC, GET_END_OFFSET, GET_ROUTE, CREATE_GROUP = 15, 17, 30, 105, 200


class Refused(Exception):
    pass


def _request(port, code, body=b"", **fields):
    fields = {name: str(value) for name, value in fields.items()}
    header = json.dumps({"code": code, "language": "JAVA", "extFields": fields}).encode()
    with socket.create_connection((HOST, port), PATIENCE) as connection, connection.makefile("rb") as stream:
        connection.sendall(struct.pack(">II", 4 + len(header) + len(body), len(header)) + header + body)
        size, header_size = struct.unpack(">II", stream.read(8))
        reply = json.loads(stream.read(size - 4)[:header_size])
    if reply["code"] != 0:
        raise Refused(reply.get("remark"))
    return reply.get("extFields")


class RocketBroker(Server):
    """RocketMQ 5: a name server, and a proxy with its broker inside. It creates no topic by itself."""

    def __init__(self):
        super().__init__()
        self.port, self._names_port, self._broker_port = free_port(), free_port(), free_port()
        while not claim_port(self._broker_port - 2):  # the broker listens there too
            self._broker_port = free_port()
        self.address = f"{HOST}:{self.port}"

    def install(self):
        program("javac", "default-jdk-headless")  # the launcher runs from source
        self._java = java(f"rocketmq-{VERSION}", ARTIFACTS)

    def new_topic(self, fifo=False):
        name = unique("topic")
        _request(
            self._broker_port,
            CREATE_TOPIC,
            topic=name,
            defaultTopic="TBW102",
            readQueueNums=QUEUES,
            writeQueueNums=QUEUES,
            perm=6,  # read and write
            topicFilterType="SINGLE_TAG",
            order="false",
            attributes=f"+message.type={'FIFO' if fifo else 'NORMAL'}",
        )
        self._wait_for_route(name)
        return name

    def read(self, topic):
        """Every message now in the topic, in order within each message group.

        Each has the client's `topic`, `body`, `tag`, `keys`, `properties`, `message_group` and `message_id`.
        """
        group = unique("reader")
        settings = {"groupName": group, "consumeMessageOrderly": True}
        _request(self._broker_port, CREATE_GROUP, json.dumps(settings).encode())
        count = 0
        for queue in range(QUEUES):
            where = {"topic": topic, "queueId": queue}
            _request(self._broker_port, SET_OFFSET, consumerGroup=group, commitOffset=0, **where)
            count += int(_request(self._broker_port, GET_END_OFFSET, **where)["offset"])
        if count == 0:
            return []
        output = self.folder / group
        self._run(
            sys.executable, "-P", HERE / "rocketmq_reader.py", self.address, group, topic, count, output
        )
        return pickle.loads(output.read_bytes())

    def _environment(self):
        return super()._environment() | {"ROCKETMQ_HOME": self.folder}

    def _prepare(self):
        names = f"{HOST}:{self._names_port}"
        broker = {
            "brokerClusterName": CLUSTER,
            "brokerName": "broker",
            "namesrvAddr": names,
            "bindAddress": HOST,
            "brokerIP1": HOST,
            "brokerIP2": HOST,
            "listenPort": self._broker_port,
            "haListenPort": free_port(),
            "autoCreateTopicEnable": "false",
            "flushDiskType": "SYNC_FLUSH",
            "brokerFastFailureEnable": "false",  # it sheds requests on a merely busy machine
            "mappedFileSizeCommitLog": 2**26,
            "maxHashSlotNum": 10_000,
            "maxIndexNum": 400_000,
        }
        proxy = {
            "rocketMQClusterName": CLUSTER,
            "namesrvAddr": names,
            "brokerConfigPath": str(self._write("broker.properties", *assignments(broker))),
            "grpcServerPort": self.port,
            "localServeAddr": HOST,
            "remotingAccessAddr": HOST,
            "useEndpointPortFromRequest": True,  # so that a client stays behind a FaultProxy
            "grpcClientConsumerMinLongPollingTimeoutMillis": 1000,
        }
        self._write("proxy.json", json.dumps(proxy))
        self._write("namesrv.properties", f"bindAddress={HOST}", f"listenPort={self._names_port}")
        self._write("hosts", f"{HOST} localhost {socket.gethostname()}")

    def _launch(self):
        self._spawn(
            *self._java,
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED),
            *("-Xmx512m", "-XX:TieredStopAtLevel=1", f"-Duser.home={self.folder}"),
            "-Djdk.net.hosts.file=hosts",
            HERE / "LoopbackRocketMQ.java",
        )
        self._wait_until(lambda: listens(self.port))
        self._wait_for_route(CLUSTER)

    def _wait_for_route(self, topic):
        def routed():
            _request(self._names_port, GET_ROUTE, topic=topic)
            return True

        self._wait_until(routed, despite=Refused)
