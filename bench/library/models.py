# mypy: allow-subclassing-any
from django.db import models


class Named(models.Model):
    name = models.CharField(max_length=100)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.name)


class Publisher(Named):
    pass


class Subject(Named):
    pass


class Author(Named):
    email = models.EmailField(unique=True)


class Book(Named):
    author = models.ForeignKey(Author, models.CASCADE)
    publisher = models.ForeignKey(Publisher, models.CASCADE)
    subjects = models.ManyToManyField(Subject)
    price = models.DecimalField(max_digits=8, decimal_places=2)


class Review(models.Model):
    book = models.ForeignKey(Book, models.CASCADE)
    stars = models.IntegerField()
