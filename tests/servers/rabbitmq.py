import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .certificates import issue_certificate
from .process import HOST, PATIENCE, Server, assignments, free_port, listens, unique
from .supply import chosen, need, program

BIN = Path("/usr/lib/rabbitmq/bin")  # the wrappers on PATH insist on the system's node and account
MAX_MESSAGE_BYTES = 2**24  # the default from RabbitMQ 4
USER = "outbox"
PASSWORD = "throwaway-password"
ERLANG_FLAGS = [
    "-start_epmd false",
    "-kernel inet_dist_use_interface {127,0,0,1}",
    "+sbwt none +sbwtdcpu none +sbwtdio none",  # idle schedulers would spin on the tests' cores
]


class RabbitBroker(Server):
    """A private RabbitMQ node with its own port mapper. Its exchanges are durable and direct."""

    unprivileged = True

    def __init__(self):
        super().__init__()
        self.port, self._epmd_port, self._node_port = free_port(), free_port(), free_port()
        self.url = f"amqp://{USER}:{PASSWORD}@{HOST}:{self.port}/"
        self._tls_port = free_port()
        self.tls_url = f"amqps://{USER}:{PASSWORD}@{HOST}:{self._tls_port}/"

    def install(self):
        if server := chosen("rabbitmq-server"):
            self._bin, self._epmd = server.parent, chosen("epmd")
            return
        if not (BIN / "rabbitmq-server").exists():
            need("rabbitmq-server")
        self._bin, self._epmd = BIN, program("epmd", "erlang-base")

    def declare_exchange(self, name):
        self._on_channel(lambda channel: channel.declare_exchange(name, durable=True))

    def new_queue(self, exchange=None, routing_key=None, arguments=None, kind="direct"):
        """Binds a new durable queue, and returns (exchange, routing key, queue)."""
        name = unique("queue")
        exchange = unique("exchange") if exchange is None else exchange
        if routing_key is None:
            routing_key = unique("key") if exchange else name

        async def declare(channel):
            # The default exchange, "", takes no bindings: it routes by the queue's name.
            queue = await channel.declare_queue(
                name if exchange else routing_key, durable=True, arguments=arguments
            )
            if exchange:
                await queue.bind(await channel.declare_exchange(exchange, kind, durable=True), routing_key)
            return queue.name

        return exchange, routing_key, self._on_channel(declare)

    def read(self, queue):
        """Takes every message now in the queue, as aio-pika's incoming messages."""

        async def take(channel):
            found = await channel.declare_queue(queue, passive=True)
            messages = []
            while (message := await found.get(no_ack=True, fail=False, timeout=PATIENCE)) is not None:
                messages.append(message)
            return messages

        return self._on_channel(take)

    def block(self):
        """Raises the memory alarm, which blocks every connection that publishes."""
        self._set_memory_limit(0)

    def unblock(self):
        self._set_memory_limit(0.4)

    def allow_only(self, exchange, routing_key):
        """Topic permissions, which count only on a topic exchange."""
        self._control("set_topic_permissions", USER, exchange, f"^{routing_key}$", ".*")

    def _control(self, *arguments):
        self._run(self._bin / "rabbitmqctl", *arguments)

    def _set_memory_limit(self, share):
        self._control("set_vm_memory_high_watermark", share)

    def _environment(self):
        return super()._environment() | {
            "PATH": os.pathsep.join([str(Path(self._epmd).parent), os.environ["PATH"]]),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_FLAGS": " ".join(ERLANG_FLAGS),
            "RABBITMQ_NODENAME": f"outbox{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONF_ENV_FILE": self.folder / "rabbitmq-env.conf",
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.folder / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_LOG_BASE": self.folder / "logs",
            "RABBITMQ_LOGS": "-",
        }

    def _prepare(self):
        issue_certificate(self.folder)
        settings = {
            "listeners.tcp.1": f"{HOST}:{self.port}",
            "listeners.ssl.1": f"{HOST}:{self._tls_port}",
            "ssl_options.certfile": self.folder / "server.pem",
            "ssl_options.keyfile": self.folder / "server.pem",
            "max_message_size": MAX_MESSAGE_BYTES,
            "default_user": USER,
            "default_pass": PASSWORD,
        }
        self._write("rabbitmq.conf", *assignments(settings))
        self._write("plugins", "[].")

    def _launch(self):
        self._spawn(self._epmd)
        self._wait_until(lambda: listens(self._epmd_port))
        self._spawn(self._bin / "rabbitmq-server")
        self._wait_until(lambda: listens(self.port) and listens(self._tls_port))  # the last step of its boot

    def _on_channel(self, action):
        import aio_pika

        async def run():
            async with asyncio.timeout(PATIENCE), await aio_pika.connect(self.url) as connection:
                return await action(await connection.channel())

        # On a thread of its own, because the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()
