import os

from django.core.management.utils import get_random_secret_key

SECRET_KEY = get_random_secret_key()  # nothing here is signed
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "shop.views"
INSTALLED_APPS = ["outbox.django", "shop"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": os.environ.get("MYSQL_HOST", "127.0.0.1"),
        "PORT": os.environ.get("MYSQL_PORT", "3306"),
        "NAME": os.environ.get("MYSQL_DATABASE", "shop"),
        "USER": os.environ.get("MYSQL_USER", "shop"),
        "PASSWORD": os.environ.get("MYSQL_PASSWORD", ""),
    }
}
