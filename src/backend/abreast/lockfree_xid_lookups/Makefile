# src/backend/abreast/lockfree_xid_lookups/Makefile

subdir = src/backend/abreast/lockfree_xid_lookups
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	subxact_lookup.o

include $(top_srcdir)/src/backend/abreast/folder.mk
