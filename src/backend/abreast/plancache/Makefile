# src/backend/abreast/plancache/Makefile

subdir = src/backend/abreast/plancache
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	admission.o \
	analysis.o \
	binding.o \
	bounds.o \
	choose.o \
	class.o \
	custom_plans.o \
	dependencies.o \
	entry.o \
	environment.o \
	equalities.o \
	estimator.o \
	evidence.o \
	explain_level.o \
	fit.o \
	folding.o \
	generic_plans.o \
	guard.o \
	holes.o \
	inputs.o \
	instance.o \
	learn.o \
	locks.o \
	mechanism.o \
	operands.o \
	parse_message.o \
	partitions.o \
	plan_tree.o \
	planner_hooks.o \
	prepared.o \
	query_message.o \
	self_check.o \
	settings.o \
	shape.o \
	sizes.o \
	text.o \
	trial_clauses.o \
	trial_operands.o \
	usage.o \
	weigh.o

include $(top_srcdir)/src/backend/common.mk
