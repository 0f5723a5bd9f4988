# src/test/ledger/Makefile

PGFILEDESC = "ledger - compares a reused backend with a new one"
OBJS = \
	facts.o \
	ledger.o \
	settings.o \
	variables.o

# It reads ELF's headers and /proc.
ifeq ($(shell uname),Linux)
MODULE_big = ledger
endif

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/ledger
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
