# src/backend/abreast/shmem/Makefile

subdir = src/backend/abreast/shmem
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	cache_lines.o \
	eviction_padding.o

include $(top_srcdir)/src/backend/common.mk
