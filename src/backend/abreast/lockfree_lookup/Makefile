# src/backend/abreast/lockfree_lookup/Makefile

subdir = src/backend/abreast/lockfree_lookup
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	buffer_hints.o

include $(top_srcdir)/src/backend/abreast/folder.mk
