# src/backend/abreast/btree_cache_size/Makefile

subdir = src/backend/abreast/btree_cache_size
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	btree_cache.o \
	btree_copy.o

include $(top_srcdir)/src/backend/abreast/folder.mk
