"""A Django app: add "outbox.django" to INSTALLED_APPS for the tables and `manage.py outbox`."""
