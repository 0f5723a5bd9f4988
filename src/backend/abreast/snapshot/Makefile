# src/backend/abreast/snapshot/Makefile

subdir = src/backend/abreast/snapshot
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	snapshot.o \
	snapshot_check.o

include $(top_srcdir)/src/backend/common.mk
