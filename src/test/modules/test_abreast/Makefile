# src/test/modules/test_abreast/Makefile

EXTRA_INSTALL = \
	contrib/abreast \
	contrib/amcheck \
	contrib/auto_explain \
	contrib/pageinspect \
	contrib/pg_buffercache \
	contrib/pg_prewarm \
	contrib/pg_stat_statements \
	contrib/pgcrypto \
	contrib/postgres_fdw \
	contrib/sslinfo \
	contrib/test_decoding \
	src/test/ledger \
	src/test/modules/injection_points

subdir = src/test/modules/test_abreast
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/src/backend/abreast/this_build.mk

# The tests expect every mechanism to be on.
ifeq ($(mechanisms_are_whole),yes)
MODULE_big = test_abreast
OBJS = $(sort $(patsubst $(srcdir)/%.c,%.o,$(wildcard $(srcdir)/*.c)))
PGFILEDESC = "test_abreast - tests of Abreast's mechanisms"
SHLIB_LINK += $(filter -lcrypto,$(LIBS))
TAP_TESTS = 1
endif

include $(top_srcdir)/contrib/contrib-global.mk

export enable_injection_points
export enable_dtrace
