# src/backend/abreast/wait_before_read/Makefile

subdir = src/backend/abreast/wait_before_read
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	client_wait.o \
	imports.o

include $(top_srcdir)/src/backend/abreast/folder.mk
