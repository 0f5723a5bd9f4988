# src/backend/abreast/socket/Makefile

subdir = src/backend/abreast/socket
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	client_wait.o

include $(top_srcdir)/src/backend/common.mk
