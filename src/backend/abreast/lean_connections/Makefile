# src/backend/abreast/lean_connections/Makefile

subdir = src/backend/abreast/lean_connections
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	openssl.o

include $(top_srcdir)/src/backend/abreast/folder.mk
