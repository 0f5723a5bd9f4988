# src/backend/abreast/plancache/Makefile

subdir = src/backend/abreast/plancache
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

SUBDIRS = classes texts trial

OBJS = \
	choose.o \
	custom_plans.o \
	dependencies.o \
	environment.o \
	executions.o \
	explain_level.o \
	generic_plans.o \
	guard.o \
	instance.o \
	lessons.o \
	locks.o \
	lookups.o \
	mechanism.o \
	parse_message.o \
	prepared.o \
	query_message.o \
	report.o \
	self_check.o \
	settings.o \
	shape.o \
	usage.o \
	value_numbers.o

include $(top_srcdir)/src/backend/abreast/folder.mk
