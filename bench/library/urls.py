"""The admin, with the usual options."""

from django.contrib import admin
from django.urls import path

from .models import Author, Book, Publisher, Review, Subject

PAGE = 20

admin.site.register([Publisher, Subject], list_per_page=PAGE)
admin.site.register(Author, list_per_page=PAGE, list_display=("name", "email"), search_fields=("=email",))
admin.site.register(Book, list_per_page=PAGE, list_display=("name", "author", "publisher", "price"),
                    list_filter=("publisher",), raw_id_fields=("author",))
admin.site.register(Review, list_per_page=PAGE, list_display=("book", "stars"), raw_id_fields=("book",))

urlpatterns = [path("admin/", admin.site.urls)]
