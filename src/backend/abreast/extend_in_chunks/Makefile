# src/backend/abreast/extend_in_chunks/Makefile

subdir = src/backend/abreast/extend_in_chunks
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	heap_batches.o

include $(top_srcdir)/src/backend/abreast/folder.mk
