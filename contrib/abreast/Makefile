# contrib/abreast/Makefile

MODULE_big = abreast
OBJS = \
	abreast.o \
	buffers.o \
	counters.o \
	left_out.o \
	memory.o \
	parked.o \
	plancache.o \
	sizes.o \
	stored_names.o \
	without_catalog.o

EXTENSION = abreast
DATA = abreast--1.0.sql abreast--1.0--1.1.sql abreast--1.1--1.2.sql
DOCS = memory_contexts.bt memory_contexts.stp
PGFILEDESC = "abreast - counters and state of Abreast's mechanisms"

subdir = contrib/abreast
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/src/backend/abreast/this_build.mk

# The test expects every mechanism to be on.
ifeq ($(mechanisms_are_whole),yes)
REGRESS = abreast
endif

include $(top_srcdir)/contrib/contrib-global.mk
