from django.db import migrations

from outbox.django.operations import UpgradeTables


class Migration(migrations.Migration):  # type: ignore[misc]
    atomic = False
    dependencies = (("outbox", "0001_initial"),)
    operations = (UpgradeTables(version=5),)
