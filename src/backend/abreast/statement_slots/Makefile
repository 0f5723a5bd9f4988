# src/backend/abreast/statement_slots/Makefile

subdir = src/backend/abreast/statement_slots
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	statement_links.o \
	statement_slots.o

include $(top_srcdir)/src/backend/abreast/folder.mk
