# src/backend/abreast/subxact/Makefile

subdir = src/backend/abreast/subxact
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	subxact_lookup.o

include $(top_srcdir)/src/backend/common.mk
