# src/backend/abreast/sweep_partitions/Makefile

subdir = src/backend/abreast/sweep_partitions
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	sweep.o

include $(top_srcdir)/src/backend/abreast/folder.mk
