# src/test/forced/Makefile

subdir = src/test/forced
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global

EXTRA_INSTALL = contrib/abreast src/test/ledger

check:
	$(prove_check)

clean distclean:
	rm -rf tmp_check
