from django.db import connection, models, transaction

from outbox import RabbitMQ, TaskMessage, accept_task_message

CREDIT_LIMIT = 100_000


class OverCreditLimitError(Exception):
    pass


class Order(models.Model):
    customer = models.SlugField()
    cents = models.PositiveIntegerField()

    @transaction.atomic
    def place(self) -> None:
        self.save()
        message = TaskMessage(
            "order.placed",
            RabbitMQ("shop", "order.placed"),
            {"order_id": self.pk, "cents": self.cents},
            task_id=f"order-{self.pk}-placed",
            ordering_key=self.customer,
        )
        accept_task_message(connection, message)
        owed = Order.objects.filter(customer=self.customer).aggregate(owed=models.Sum("cents"))["owed"]
        if owed > CREDIT_LIMIT:
            # This rolls back the order, and its message with it.
            raise OverCreditLimitError
