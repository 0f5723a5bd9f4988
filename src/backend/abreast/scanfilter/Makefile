# src/backend/abreast/scanfilter/Makefile

subdir = src/backend/abreast/scanfilter
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	scan_filter.o

include $(top_srcdir)/src/backend/common.mk
