# src/backend/abreast/notify_group_commit/Makefile

subdir = src/backend/abreast/notify_group_commit
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	notify_line.o

include $(top_srcdir)/src/backend/abreast/folder.mk
