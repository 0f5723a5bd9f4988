# src/backend/abreast/plancache/classes/Makefile

subdir = src/backend/abreast/plancache/classes
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	binding.o \
	class.o \
	evidence.o \
	fit.o \
	operands.o \
	partitions.o \
	plan_tree.o \
	point.o \
	prefixes.o \
	printing.o \
	pruner.o \
	sizes.o \
	weigh.o

include $(top_srcdir)/src/backend/abreast/folder.mk
