# src/backend/abreast/lockfree_snapshots/Makefile

subdir = src/backend/abreast/lockfree_snapshots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	snapshot.o \
	snapshot_check.o

include $(top_srcdir)/src/backend/abreast/folder.mk
