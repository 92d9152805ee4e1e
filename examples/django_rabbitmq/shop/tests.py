from django.db import connection
from django.test import TestCase

from outbox.testing import Recorder, assert_accepted, deliver


class PlacingAnOrder(TestCase):
    def place(self, cents: int) -> int:
        return self.client.post("/orders", {"customer": "c-1", "cents": cents}).status_code

    def test_an_order_is_announced(self) -> None:
        self.assertEqual(self.place(500), 201)
        message = assert_accepted(connection, "order.placed", ordering_key="c-1")
        self.assertEqual(message.json()["cents"], 500)

    def test_an_order_over_the_credit_limit_is_not(self) -> None:
        self.assertEqual([self.place(60_000), self.place(50_000)], [201, 402])
        deliver(connection, recorder := Recorder())
        self.assertEqual([message.json()["cents"] for message in recorder.messages], [60_000])
