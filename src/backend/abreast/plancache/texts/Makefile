# src/backend/abreast/plancache/texts/Makefile

subdir = src/backend/abreast/plancache/texts
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	admission.o \
	analysis.o \
	entry.o \
	holes.o \
	text.o

include $(top_srcdir)/src/backend/abreast/folder.mk
