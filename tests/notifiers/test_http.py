import base64
import itertools
import json
import logging
import ssl
import threading
import time
from email.utils import formatdate
from urllib.parse import quote

import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from outbox.domain.delivery import ACKNOWLEDGED, Invalid, Refused, Unavailable
from outbox.domain.endpoint import EndpointConfig
from outbox.domain.errors import SettingsError
from outbox.domain.notify import Endpoint, Http
from outbox.infrastructure.notifiers.http import HttpNotifier

from .support import SECRET, Receiver, delivery, send_one


def signing_secret(seed):
    return "whsec_" + base64.b64encode(seed.encode() * 8).decode()


@pytest.fixture
def send(run, opened):
    notifier = opened(HttpNotifier({}))
    return lambda notify, **fields: run(send_one(notifier, delivery(notify, **fields)))


@pytest.mark.parametrize(
    ("statuses", "kind"),
    [
        ([200, 201, 202, 204], type(ACKNOWLEDGED)),
        ([429, 502, 503, 504], Unavailable),
        ([304, 400, 401, 404, 410, 413, 500], Refused),
    ],
)
def test_the_status_decides_the_outcome(send, receiver, statuses, kind):
    receiver.answer = lambda request: (int(request.path[1:]), {}, b"")
    assert {type(send(Http(f"{receiver.url}/{status}"))) for status in statuses} == {kind}


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_refused_and_not_followed(send, receiver, status):
    receiver.answer = lambda request: (status if request.path == "/old" else 200, {"location": "/new"}, b"")
    assert isinstance(send(Http(f"{receiver.url}/old")), Refused)
    assert [request.path for request in receiver.requests] == ["/old"]


def test_retry_after_is_read_as_seconds_or_a_date(send, receiver):
    def asked(value):
        receiver.answer = lambda request: (429, {"retry-after": value}, b"")
        return send(Http(receiver.url)).retry_after

    assert asked(120) == 120
    assert 550 < asked(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert asked(formatdate(0, usegmt=True)) == 0
    assert [asked(value) for value in ("soon", "nan", "9" * 400)] == [None] * 3


def test_the_request_is_as_configured(send, receiver):
    notify = Http(f"{receiver.url}/a%2Fb?q=1%202#part", "put", "text/plain", "Bearer abc")
    assert send(notify, headers={"Authorization": "other"}) is ACKNOWLEDGED
    [request] = receiver.requests
    assert (request.method, request.path) == ("PUT", "/a%2Fb?q=1%202")
    assert (request.headers["content-type"], request.headers["authorization"]) == ("text/plain", "Bearer abc")
    assert "webhook-signature" not in request.headers


def test_names_that_differ_only_in_case_keep_both_values(send, receiver):
    assert send(Http(receiver.url), headers={"X-Tag": "a", "x-tag": "b"}) is ACKNOWLEDGED
    assert receiver.requests[0].headers["x-tag"] == "a, b"


def test_userinfo_becomes_basic_authentication(send, receiver):
    send(Http(receiver.url.replace("//", "//ann:p%40ss@")))
    assert receiver.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()


@pytest.mark.parametrize("body", [b"", b"thanks"])
def test_the_connection_is_kept_and_cookies_are_not(send, receiver, body):
    receiver.answer = lambda request: (200, {"set-cookie": "session=1"}, body)
    for _ in range(10):
        send(Http(receiver.url))
    assert len({request.port for request in receiver.requests}) < 5
    assert not any("cookie" in request.headers for request in receiver.requests)


def test_what_a_header_cannot_carry_is_percent_encoded_and_ids_stay_distinct(send, receiver):
    for task_id in "é", "%C3%A9", "a\r\nb", "a ", "a.b c":
        assert (
            send(Http(receiver.url), task_id=task_id, headers={"city": "北京", "cut": "5%"}) is ACKNOWLEDGED
        )
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert ids == ["%C3%A9", "%25C3%25A9", "a%0D%0Ab", "a%20", "a.b c"]
    assert receiver.requests[0].headers.items() >= {"city": quote("北京"), "cut": "5%"}.items()


def test_a_signed_request_verifies_with_each_secret_and_no_other(run, opened, receiver):
    secrets = [signing_secret("new"), signing_secret("older").rstrip("=")]
    notifier = opened(HttpNotifier({"billing": EndpointConfig(receiver.url, secrets)}))
    run(send_one(notifier, delivery(Endpoint("billing"), '{"名": 1}'.encode(), task_id="order.42")))
    [request] = receiver.requests
    assert request.headers["webhook-id"] == "order%2E42"
    for secret in secrets:
        assert Webhook(secret).verify(request.body, request.headers) == {"名": 1}
    with pytest.raises(WebhookVerificationError):
        Webhook(signing_secret("other")).verify(request.body, request.headers)


def test_an_endless_or_stalled_body_does_not_change_the_outcome(send, receiver):
    receiver.answer = lambda request: (500, {}, itertools.repeat(b"no " * 10_000))
    assert send(Http(receiver.url)).reason.startswith("HTTP 500 Internal Server Error: no no")

    over = threading.Event()
    receiver.answer = lambda request: (200, {}, (b"" for _ in range(1) if over.wait(60)))
    assert send(Http(receiver.url)) is ACKNOWLEDGED
    over.set()


@pytest.mark.parametrize("escape", [str, json.dumps, quote, str.upper, lambda text: "." * 183 + text])
def test_an_echoed_secret_is_not_stored(run, opened, receiver, escape, caplog):
    caplog.set_level(logging.DEBUG)
    secret = signing_secret("key")
    url = f"{receiver.url}/hooks/pathMark3r?token=query%2FMark3r"
    config = EndpointConfig(url, [secret], authorization="Bearer authMark3r")
    notifier = opened(HttpNotifier({"billing": config}))
    for echoed in "pathMark3r", "query/Mark3r", "authMark3r", "ownMark3r", secret[6:]:
        receiver.answer = lambda request, echoed=echoed: (400, {}, escape(f"bad request {echoed}").encode())
        outcome = run(send_one(notifier, delivery(Endpoint("billing"), headers={"key": "ownMark3r"})))
        assert "bad" in outcome.reason.lower().partition(":")[2]
        assert echoed[:4].lower() not in outcome.reason.lower()
        assert "mark3r" not in (outcome.reason + caplog.text).lower()


def test_https_needs_a_trusted_certificate_for_the_right_name(run, opened, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    trusting, wary = opened(HttpNotifier({}, ca_file=ca_file)), opened(HttpNotifier({}))

    def outcome(notifier, name):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(tls)
        with Receiver(tls) as receiver:
            return run(send_one(notifier, delivery(Http(f"{receiver.url}/{SECRET}"))))

    assert outcome(trusting, "127.0.0.1") is ACKNOWLEDGED
    for failure in outcome(wary, "127.0.0.1"), outcome(trusting, "other.test"):
        assert isinstance(failure, Unavailable)
        assert "certificate" in failure.reason
        assert SECRET not in failure.reason


def test_a_bad_ca_file_is_refused_at_once(tmp_path):
    (tmp_path / "junk.pem").write_text("junk")
    for name in "junk.pem", "missing.pem":
        with pytest.raises(SettingsError, match=name):
            HttpNotifier({}, ca_file=str(tmp_path / name))


def test_an_unknown_endpoint_is_unavailable(send):
    assert send(Endpoint("nobody")) == Unavailable("the endpoint 'nobody' is not configured in this relay")


def test_a_host_that_cannot_be_read_is_invalid(send):
    assert isinstance(send(Http("http://127.0.0.999/")), Invalid)


@pytest.mark.parametrize(
    "fields",
    [
        {"url": f"ftp://host/{SECRET}"},
        {"secrets": SECRET},
        {"secrets": [f"{SECRET}!"]},
        {"secrets": ["whsec_"]},
        {"secrets": [None]},
        {"method": "TRACE"},
        {"authorization": f"{SECRET}\n"},
    ],
)
def test_a_bad_endpoint_is_refused_without_its_secrets(fields):
    with pytest.raises(SettingsError) as caught:
        EndpointConfig(**{"url": "https://billing.test"} | fields)
    assert SECRET not in str(caught.value)


def test_an_endpoint_shows_only_its_origin():
    config = EndpointConfig(f"https://u:{SECRET}@billing.test/{SECRET}", [SECRET], authorization=SECRET)
    assert repr(config) == "EndpointConfig('https://billing.test', method='POST')"
