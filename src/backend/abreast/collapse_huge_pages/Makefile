# src/backend/abreast/collapse_huge_pages/Makefile

subdir = src/backend/abreast/collapse_huge_pages
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	census.o \
	collapse.o \
	huge_pages.o \
	kernel.o

include $(top_srcdir)/src/backend/abreast/folder.mk
