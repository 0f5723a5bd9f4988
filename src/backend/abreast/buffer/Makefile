# src/backend/abreast/buffer/Makefile

subdir = src/backend/abreast/buffer
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	sweep.o

include $(top_srcdir)/src/backend/common.mk
