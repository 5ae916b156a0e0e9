"""Django, with the format suffixes that Django REST framework adds to a pattern."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpResponse
from django.urls import path, re_path


def only(method):
    return lambda request, **_: HttpResponse("guarded" if request.method == method else "other")


settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="unused")
urlpatterns = [
    re_path(r"^transfer(?:\.[a-z0-9]+)?/?$", only("POST")),
    path("items/<str:name>", only("DELETE")),
    re_path(r"^graphql(?:/|$)", only("POST")),
]
execute_from_command_line([sys.argv[0], "runserver", "--noreload", "127.0.0.1:" + sys.argv[1]])
