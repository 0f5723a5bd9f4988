# src/backend/abreast/memory/Makefile

subdir = src/backend/abreast/memory
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	allowance.o \
	glibc.o \
	malloc_policy.o \
	wait.o

include $(top_srcdir)/src/backend/common.mk
