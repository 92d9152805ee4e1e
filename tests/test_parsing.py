"""Whatever we parse gives a value or one of our own errors."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outbox import Http, OutboxError
from outbox.domain import typed
from outbox.domain.destination import read_destination
from outbox.domain.house import share
from outbox.domain.notify import read_notify, store_notify
from outbox.infrastructure.databases.urls import open_database

NOW = datetime(2027, 1, 5, 12, tzinfo=UTC)


def pieces(*choices):
    return st.lists(st.sampled_from(choices) | st.text(max_size=2), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        (" 7 Days ", 604800),
        ("1.5h", 5400),
        ("1 hour and 5 min", 3900),
    ],
)
def test_durations(text, seconds):
    assert typed.duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["7", "1,5h", "-1h", "1 month", "", "1e9d", "1M0"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(OutboxError):
        typed.duration(text)


@pytest.mark.parametrize(("text", "rate"), [("50/s", 50), ("600 per minute", 10), ("10/5s", 2), (3, 3)])
def test_rates(text, rate):
    assert typed.rate(text) == rate


@pytest.mark.parametrize(
    ("text", "hours_ago"),
    [("2h", 2), ("2 hours ago", 2), ("yesterday", 36), ("2027-01-05", 12), ("2027-01-05 18:00+08:00", 2)],
)
def test_moments(text, hours_ago):
    assert typed.moment(text, NOW) == NOW - timedelta(hours=hours_ago)


@pytest.mark.parametrize("text", ["1,2,3", "1-3", " 1, 2 3,", "1 – 3", "[1, 2, 3]", "1，2，3", [1, "2-3"]])
def test_house_lists(text):
    assert typed.house_list(text) == {1, 2, 3}


@given(st.frozensets(st.integers(0, 255), min_size=1))
def test_a_house_list_reads_back(houses):
    assert typed.house_list(typed.spell_houses(houses)) == houses


@given(pieces("1", "0", "99999999999", ".", "-", ",", " ", "s", "h", "w", "/", "ago", "2027-01-", "T", ":"))
def test_typed_text_gives_a_sensible_value_or_our_error(text):
    with suppress(OutboxError):
        assert typed.duration(text) >= timedelta(0)
    with suppress(OutboxError):
        assert typed.rate(text) > 0
    with suppress(OutboxError):
        assert typed.moment(text, NOW).tzinfo
    with suppress(OutboxError):
        assert typed.house_list(text) <= set(range(256))


URL_TAILS = pieces(
    "host", "[::1]", "[", ":", "80", "99999", "@", "/", "?", "#", "%", "é", "=", "ssl", "\0", "~"
)


@given(st.sampled_from(["http://", "HTTPS://", ""]), URL_TAILS)
def test_a_url_gives_an_origin_or_our_error(scheme, tail):
    with suppress(OutboxError):
        destination = store_notify(Http(scheme + tail)).destination
        assert not set(destination.partition("://")[2]) & set("@/?#")
        assert read_destination(destination) == destination


@given(st.sampled_from(["postgresql", "mysql", "sqlite"]), URL_TAILS)
def test_a_database_url_gives_a_pool_or_our_error(scheme, tail):
    with suppress(OutboxError):
        assert open_database(f"{scheme}://{tail}").pool.dialect.name == scheme


FIELDS = st.dictionaries(
    st.sampled_from(
        ["topic", "exchange", "tag", "url", "method", "contentType", "authorization", "endpoint", "name"]
    ),
    st.sampled_from(["orders", "http://a.test/x", "put", "", None, 1, [], {}, "\0"]) | st.text(max_size=3),
)


@given(
    st.sampled_from(["kafka", "Rabbit_MQ", "rocketmq", "HTTP", "handler", "?"]),
    st.dictionaries(st.sampled_from(["mq", "http", "handler"]), FIELDS | st.none()).map(json.dumps)
    | st.text(),
)
def test_a_foreign_notify_config_reads_back_or_gives_our_error(notify_type, config):
    try:
        notify = read_notify(notify_type, config)
    except OutboxError:
        return
    assert read_notify(*store_notify(notify)[:2]) == notify


@given(st.lists(st.sampled_from([None, "a", "b", "gone"]), min_size=1, max_size=20), st.integers(1, 4))
def test_houses_are_shared_evenly_and_then_stay_put(owners, count):
    relays = dict.fromkeys("abcd"[:count], range(20))
    dealt = share(dict(enumerate(owners)), relays)
    loads = [list(dealt.values()).count(relay) for relay in relays]
    assert sum(loads) == len(owners)
    assert max(loads) - min(loads) <= 1
    assert share(dealt, relays) == dealt
