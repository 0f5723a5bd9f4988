# src/backend/abreast/plancache/trial/Makefile

subdir = src/backend/abreast/plancache/trial
top_builddir = ../../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	bodies.o \
	bounds.o \
	equalities.o \
	estimator.o \
	folding.o \
	inputs.o \
	learn.o \
	plan_locks.o \
	planner_hooks.o \
	trial_clauses.o \
	trial_operands.o \
	trial_partitions.o

include $(top_srcdir)/src/backend/abreast/folder.mk
