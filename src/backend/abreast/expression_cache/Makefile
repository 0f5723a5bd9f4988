# src/backend/abreast/expression_cache/Makefile

subdir = src/backend/abreast/expression_cache
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	simple_conditions.o \
	stored_expressions.o

include $(top_srcdir)/src/backend/abreast/folder.mk
