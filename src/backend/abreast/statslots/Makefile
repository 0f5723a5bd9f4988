# src/backend/abreast/statslots/Makefile

subdir = src/backend/abreast/statslots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	statement_links.o \
	statement_slots.o

include $(top_srcdir)/src/backend/common.mk
