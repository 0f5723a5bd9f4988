# src/backend/abreast/scan_filter/Makefile

subdir = src/backend/abreast/scan_filter
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	scan_filter.o

include $(top_srcdir)/src/backend/abreast/folder.mk
