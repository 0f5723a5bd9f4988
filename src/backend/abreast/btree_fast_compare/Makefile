# src/backend/abreast/btree_fast_compare/Makefile

subdir = src/backend/abreast/btree_fast_compare
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	btree_compare.o

include $(top_srcdir)/src/backend/abreast/folder.mk
