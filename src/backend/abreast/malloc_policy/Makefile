# src/backend/abreast/malloc_policy/Makefile

subdir = src/backend/abreast/malloc_policy
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	allowance.o \
	glibc.o \
	malloc_policy.o \
	wait.o

include $(top_srcdir)/src/backend/abreast/folder.mk
