from django.db import migrations

from outbox.django.operations import UpgradeTables


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    # The operation opens its own transaction, where the database has transactional DDL.
    atomic = False
    operations = (UpgradeTables(version=4),)
