# src/backend/abreast/commit/Makefile

subdir = src/backend/abreast/commit
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	commit_lines.o \
	commit_settings.o \
	member_slot.o \
	sender_count.o

include $(top_srcdir)/src/backend/common.mk
