# src/backend/abreast/lean_statements/Makefile

subdir = src/backend/abreast/lean_statements
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	local_locks.o \
	mechanism.o \
	objects.o \
	portal.o \
	types.o \
	values.o

include $(top_srcdir)/src/backend/abreast/folder.mk
