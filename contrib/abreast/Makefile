# contrib/abreast/Makefile

MODULE_big = abreast
OBJS = \
	abreast.o \
	buffers.o \
	memory.o \
	plancache.o \
	sizes.o \
	without_catalog.o

EXTENSION = abreast
DATA = abreast--1.0.sql abreast--1.0--1.1.sql
DOCS = memory_contexts.bt memory_contexts.stp
PGFILEDESC = "abreast - counters and state of Abreast's mechanisms"

REGRESS = abreast

subdir = contrib/abreast
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
