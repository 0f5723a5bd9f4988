# src/test/logins/Makefile
#
# Runs PostgreSQL's tests of authentication and TLS on reused processes.

subdir = src/test/logins
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global

PROVE_TESTS ?= ../authentication/t/*.pl ../ssl/t/*.pl

export OPENSSL enable_injection_points with_ssl
check: export PG_TEST_EXTRA = ssl
check: export PERL5OPT = -I. -MReusedLogins

check:
	$(prove_check)

clean distclean:
	rm -rf tmp_check
