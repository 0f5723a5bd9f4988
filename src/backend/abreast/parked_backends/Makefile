# src/backend/abreast/parked_backends/Makefile

subdir = src/backend/abreast/parked_backends
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

# What the rest share.
OBJS = \
	mechanism.o \
	settings.o

# The way in.
OBJS += \
	dispatch.o \
	eviction.o \
	first_packet.o \
	membership.o \
	parking.o \
	slots.o \
	sockets.o \
	waiting.o

# Who may park, and what is reset.
OBJS += \
	compiled.o \
	exits.o \
	files.o \
	frequency.o \
	journal.o \
	libraries.o \
	obstacles.o \
	reports.o \
	reset.o \
	simplified.o \
	traces.o \
	verdict.o

# The end of a session, and the start of the next.
OBJS += \
	client.o \
	database_locale.o \
	late_settings.o \
	login.o \
	session.o \
	session_log.o \
	tls_rules.o

include $(top_srcdir)/src/backend/abreast/folder.mk
