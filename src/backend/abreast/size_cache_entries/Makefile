# src/backend/abreast/size_cache_entries/Makefile

subdir = src/backend/abreast/size_cache_entries
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	size_cache.o \
	size_changes.o \
	size_files.o \
	size_locks.o

include $(top_srcdir)/src/backend/abreast/folder.mk
