# src/backend/abreast/fastpath/Makefile

subdir = src/backend/abreast/fastpath
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	fastpath_local_locks.o \
	fastpath_mechanism.o \
	fastpath_objects.o \
	fastpath_portal.o \
	fastpath_types.o \
	fastpath_values.o

include $(top_srcdir)/src/backend/common.mk
