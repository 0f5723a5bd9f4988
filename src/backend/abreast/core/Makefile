# src/backend/abreast/core/Makefile

subdir = src/backend/abreast/core
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	aligned_shmem.o \
	cache_budget.o \
	cache_memory.o \
	cache_totals.o \
	catalog_versions.o \
	cause.o \
	counters.o \
	hot_arrays.o \
	later_release.o \
	places.o \
	private_state.o \
	registry.o \
	session_start.o \
	slot_pool.o \
	stack_depth.o \
	startup_log.o \
	switches.o \
	withheld.o

include $(top_srcdir)/src/backend/abreast/folder.mk
