# src/backend/abreast/btree_prefetch/Makefile

subdir = src/backend/abreast/btree_prefetch
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	btree_prefetch.o

include $(top_srcdir)/src/backend/abreast/folder.mk
