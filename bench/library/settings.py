"""What django-admin startproject would write, with PostgreSQL. libpq reads PGHOST."""

import os
import secrets

SECRET_KEY = secrets.token_hex(32)
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "library.urls"
STATIC_URL = "/static/"
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres",
                         "CONN_MAX_AGE": None if os.environ.get("LASTING_CONNECTION") else 0}}

INSTALLED_APPS = [*(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions", "messages")),
                  "library"]
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware",
              "django.middleware.csrf.CsrfViewMiddleware",
              "django.contrib.auth.middleware.AuthenticationMiddleware",
              "django.contrib.messages.middleware.MessageMiddleware"]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": ["django.template.context_processors.request",
                                       "django.contrib.auth.context_processors.auth",
                                       "django.contrib.messages.context_processors.messages"]},
}]

# Errors go to the output. A line for each request would fill its pipe.
LOGGING = {"version": 1, "disable_existing_loggers": False,
           "handlers": {"output": {"class": "logging.StreamHandler"}},
           "loggers": {"django.request": {"handlers": ["output"]}, "django.server": {"level": "ERROR"}}}
