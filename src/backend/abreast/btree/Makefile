# src/backend/abreast/btree/Makefile

subdir = src/backend/abreast/btree
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	btree_cache.o \
	btree_copy.o

include $(top_srcdir)/src/backend/common.mk
