# src/backend/abreast/Makefile

subdir = src/backend/abreast
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global

include $(srcdir)/this_build.mk

folders = $(sort $(patsubst $(srcdir)/%/Makefile,%,$(wildcard $(srcdir)/*/Makefile)))
SUBDIRS = $(filter-out $(folders_left_out),$(folders))

include $(top_srcdir)/src/backend/common.mk

objfiles.txt: $(srcdir)/this_build.mk

all: all_off.conf

# Each mechanism's descriptor gives one line.
all_off.conf: $(sort $(wildcard $(srcdir)/*/*.c $(srcdir)/*/*/*.c))
	$(AWK) -F '"' 'BEGIN { print "# Each line turns one mechanism of Abreast off." } \
		/^\t\.setting = "/ { setting = $$2 } \
		/^\t\.off = "/ { print "abreast." setting " = " $$2 }' $^ >$@

install: all_off.conf
	$(MKDIR_P) '$(DESTDIR)$(datadir)'
	$(INSTALL_DATA) $< '$(DESTDIR)$(datadir)/all_off.conf'

clean: clean-conf

.PHONY: clean-conf
clean-conf:
	rm -f all_off.conf
