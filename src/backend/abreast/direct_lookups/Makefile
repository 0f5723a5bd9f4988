# src/backend/abreast/direct_lookups/Makefile

subdir = src/backend/abreast/direct_lookups
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	cache.o \
	messages.o \
	plan.o \
	portal.o \
	rows.o \
	scan.o

include $(top_srcdir)/src/backend/abreast/folder.mk
