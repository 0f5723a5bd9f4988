# src/backend/abreast/plancache/trial/Makefile

subdir = src/backend/abreast/plancache/trial
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	bodies.o \
	bounds.o \
	coincidences.o \
	containment.o \
	contraries.o \
	counts.o \
	equalities.o \
	estimator.o \
	filters.o \
	folding.o \
	index_ends.o \
	inputs.o \
	keys.o \
	learn.o \
	patterns.o \
	plan_locks.o \
	planner_hooks.o \
	statistics.o \
	trial_clauses.o \
	trial_operands.o \
	trial_partitions.o

include $(top_srcdir)/src/backend/abreast/folder.mk
