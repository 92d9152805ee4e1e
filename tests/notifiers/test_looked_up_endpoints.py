"""Customers' URLs. Every address that is connected to here is on loopback."""

import asyncio
import socket
import ssl
from ipaddress import ip_address

import pytest
import trustme

from outbox.domain.delivery import ACKNOWLEDGED, Refused, Unavailable
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.handlers import Handlers
from outbox.domain.notify import Endpoint
from outbox.infrastructure.notifiers import http, http_transports
from outbox.infrastructure.notifiers.brief_cache import BriefCache
from outbox.infrastructure.notifiers.http import HttpNotifier
from outbox.infrastructure.notifiers.http_transports import is_public

from .support import PATIENCE, SECRET, Receiver, delivery, send_one

CUSTOMER = Endpoint("customer")


@pytest.fixture
def looking_up(opened):
    def build(function, endpoints=None, **options):
        handlers = Handlers()
        handlers.endpoints(function)
        return opened(HttpNotifier(endpoints or {}, lookup=handlers.lookup, **options))

    return build


@pytest.fixture
def pretend(monkeypatch):
    """Counts 127.0.0.2 as public, and makes each DNS query take the next of the given answers."""
    monkeypatch.setattr(http_transports, "is_public", lambda address: str(address) == "127.0.0.2")

    def answer(*answers):
        left = iter(answers)
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (it, 0)) for it in next(left)])

    return answer


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "0x7f.1", "2130706433", "[::ffff:7f00:1]"]
)
def test_a_private_address_is_refused_however_it_is_spelled(run, looking_up, receiver, host):
    notifier = looking_up(lambda name: EndpointConfig(f"http://{host}:{receiver.port}/"))
    outcome = run(send_one(notifier, delivery(CUSTOMER)))
    assert isinstance(outcome, Refused)
    assert "not a public address" in outcome.reason
    assert receiver.requests == []


def test_only_global_unicast_addresses_are_public():
    private = (
        "0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1 255.255.255.255 :: ::1"
    )
    wrapped = "fd00::1 fe80::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    assert [it for it in f"{private} {wrapped}".split() if is_public(ip_address(it))] == []
    assert all(is_public(ip_address(it)) for it in ("93.184.215.14", "2600::1", "64:ff9b::93.184.215.14"))


def test_private_addresses_can_be_allowed_and_configured_endpoints_always_are(run, looking_up, receiver):
    config = EndpointConfig(receiver.url)
    assert run(send_one(looking_up(lambda _: config, allow_private=True), delivery(CUSTOMER))) is ACKNOWLEDGED
    assert run(send_one(looking_up(lambda _: None, {"customer": config}), delivery(CUSTOMER))) is ACKNOWLEDGED


def test_the_address_that_was_checked_is_the_one_connected_to(run, looking_up, pretend, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    with Receiver(tls) as private, Receiver(tls, "127.0.0.2", private.port) as public:
        # Asked again, by Python or by the transport, DNS would lead to the private one.
        pretend(["127.0.0.2"], ["127.0.0.1"])
        notifier = looking_up(lambda _: EndpointConfig(f"https://LocalHost:{public.port}"), ca_file=ca_file)
        assert run(send_one(notifier, delivery(CUSTOMER))) is ACKNOWLEDGED
        assert (len(public.requests), len(private.requests)) == (1, 0)


def test_one_private_address_among_public_ones_is_enough_to_refuse(run, looking_up, pretend, receiver):
    pretend(["127.0.0.2", "127.0.0.1"])
    notifier = looking_up(lambda _: EndpointConfig(f"http://localhost:{receiver.port}"))
    assert isinstance(run(send_one(notifier, delivery(CUSTOMER))), Refused)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2"])
def test_the_environments_proxy_serves_only_configured_endpoints(run, looking_up, pretend, monkeypatch, host):
    with Receiver() as proxy, Receiver(host="127.0.0.2") as public:
        pretend(["127.0.0.2"])
        for name, value in {"http_proxy": proxy.url, "all_proxy": proxy.url, "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        config = EndpointConfig(f"http://{host}:{public.port}")
        notifier = looking_up(lambda _: config, {"ours": config})
        assert run(send_one(notifier, delivery(CUSTOMER))) is ACKNOWLEDGED
        assert (len(public.requests), len(proxy.requests)) == (1, 0)
        assert run(send_one(notifier, delivery(Endpoint("ours")))) is ACKNOWLEDGED
        assert (len(public.requests), len(proxy.requests)) == (1, 1)


def test_one_look_up_serves_many_sends_until_it_expires(run, looking_up, receiver, monkeypatch):
    monkeypatch.setattr("outbox.infrastructure.notifiers.brief_cache.monotonic", lambda: now)
    asked, now = [], 0

    async def lookup(name):
        asked.append(name)
        return EndpointConfig(receiver.url)

    notifier = looking_up(lookup, allow_private=True)
    assert run(notifier.send([delivery(CUSTOMER) for _ in range(10)], PATIENCE)) == [ACKNOWLEDGED] * 10
    assert asked == ["customer"]
    now += http.LOOKUP_SECONDS
    run(send_one(notifier, delivery(CUSTOMER)))
    assert asked == ["customer"] * 2


def test_a_failed_look_up_is_unavailable_and_not_remembered(run, looking_up, receiver):
    answers = iter([None, RuntimeError(SECRET), receiver.url, EndpointConfig(receiver.url)])

    def lookup(name):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    notifier = looking_up(lookup, allow_private=True)
    for expected in "not configured in this relay", "failed: RuntimeError", "or None, not str":
        outcome = run(send_one(notifier, delivery(CUSTOMER)))
        assert isinstance(outcome, Unavailable)
        assert outcome.reason.endswith(expected)
    assert run(send_one(notifier, delivery(CUSTOMER))) is ACKNOWLEDGED


def test_a_look_up_that_hangs_is_unavailable_at_the_deadline(run, looking_up):
    async def lookup(name):
        await asyncio.Event().wait()

    assert isinstance(run(send_one(looking_up(lookup), delivery(CUSTOMER), 0.05)), Unavailable)


def test_the_cache_forgets_its_oldest_when_full(run):
    asked = []

    async def fetch(name):
        asked.append(name)
        return name

    cache = BriefCache(fetch, seconds=3600, size=2)
    assert [run(cache.get(name)) for name in "abcca"] == list("abcca")
    assert asked == list("abca")
