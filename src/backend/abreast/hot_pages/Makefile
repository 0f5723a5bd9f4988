# src/backend/abreast/hot_pages/Makefile

subdir = src/backend/abreast/hot_pages
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	announce.o \
	bias.o \
	hot_pages.o \
	roster.o

include $(top_srcdir)/src/backend/abreast/folder.mk
