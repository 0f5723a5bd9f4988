# src/backend/abreast/lockfree_standby_snapshots/Makefile

subdir = src/backend/abreast/lockfree_standby_snapshots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	standby_replay.o \
	standby_snapshot.o

include $(top_srcdir)/src/backend/abreast/folder.mk
