# src/backend/abreast/fast_path_lock_slots/Makefile

subdir = src/backend/abreast/fast_path_lock_slots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	lock_slots.o

include $(top_srcdir)/src/backend/abreast/folder.mk
