"""Creates the tables and their rows. The user "clerk" gets the password in $PASSWORD, and its rights from a group."""

import os
import random
from datetime import timedelta

import django


def fill() -> None:
    django.setup()  # before any model is imported
    from django.contrib.auth.models import Group, Permission, User
    from django.contrib.sessions.models import Session
    from django.core.management import call_command
    from django.utils import timezone

    from .models import Author, Book, Publisher, Review, Subject
    from .sizes import AUTHORS, BOOKS, PUBLISHERS, REVIEWS, SUBJECTS, USERS

    call_command("migrate", run_syncdb=True, verbosity=0)
    pick = random.Random(1).randint
    Publisher.objects.bulk_create(Publisher(name=f"publisher {n}") for n in range(PUBLISHERS))
    Subject.objects.bulk_create(Subject(name=f"subject {n}") for n in range(SUBJECTS))
    Author.objects.bulk_create(Author(name=f"author {n}", email=f"a{n}@example.org") for n in range(1, AUTHORS + 1))
    Book.objects.bulk_create(Book(name=f"book {n}", author_id=pick(1, AUTHORS), publisher_id=pick(1, PUBLISHERS),
                                  price=pick(5, 90)) for n in range(BOOKS))
    link = Book.subjects.through
    link.objects.bulk_create(link(book_id=book, subject_id=1 + (book + n) % SUBJECTS)
                             for book in range(1, BOOKS + 1) for n in range(2))
    Review.objects.bulk_create(Review(book_id=pick(1, BOOKS), stars=pick(1, 5)) for _ in range(REVIEWS))
    User.objects.bulk_create(User(username=f"reader{n}", password="!") for n in range(USERS))
    Session.objects.bulk_create(Session(f"{n:032}", "", timezone.now() + timedelta(hours=n)) for n in range(USERS))

    clerks = Group.objects.create(name="clerks")
    clerks.permissions.set(Permission.objects.filter(content_type__app_label="library"))
    User.objects.create_user("clerk", password=os.environ["PASSWORD"], is_staff=True).groups.add(clerks)


if __name__ == "__main__":
    fill()
