# src/backend/abreast/lockslots/Makefile

subdir = src/backend/abreast/lockslots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	lock_slots.o

include $(top_srcdir)/src/backend/common.mk
