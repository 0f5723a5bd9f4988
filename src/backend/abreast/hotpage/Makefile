# src/backend/abreast/hotpage/Makefile

subdir = src/backend/abreast/hotpage
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	announce.o \
	bias.o \
	hot_pages.o \
	roster.o

include $(top_srcdir)/src/backend/common.mk
