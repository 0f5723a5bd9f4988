# src/backend/abreast/executor_reuse/Makefile

subdir = src/backend/abreast/executor_reuse
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	kept_appends.o \
	kept_build.o \
	kept_bytes.o \
	kept_check.o \
	kept_ctes.o \
	kept_executor.o \
	kept_explain.o \
	kept_expression.o \
	kept_filters.o \
	kept_functions.o \
	kept_groups.o \
	kept_instruments.o \
	kept_joins.o \
	kept_mechanism.o \
	kept_nodes.o \
	kept_parameters.o \
	kept_privileges.o \
	kept_pruning.o \
	kept_scans.o \
	kept_state.o \
	kept_stores.o \
	kept_subplans.o \
	kept_types.o \
	kept_windows.o \
	kept_workspace.o \
	kept_writes.o

include $(top_srcdir)/src/backend/abreast/folder.mk
