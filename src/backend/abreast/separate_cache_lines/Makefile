# src/backend/abreast/separate_cache_lines/Makefile

subdir = src/backend/abreast/separate_cache_lines
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	cache_lines.o \
	eviction_padding.o

include $(top_srcdir)/src/backend/abreast/folder.mk
