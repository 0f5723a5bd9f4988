# src/backend/abreast/standby/Makefile

subdir = src/backend/abreast/standby
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	standby_replay.o \
	standby_snapshot.o

include $(top_srcdir)/src/backend/common.mk
