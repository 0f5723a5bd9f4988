# The targets of the top-level makefile.  doc/building.md and
# doc/internals/testing.md describe them.

config = $(srcdir)/config

# The build that ./configure asked for, if it was run.
configured = $(if $(wildcard GNUmakefile),configured)
default_build = $(or $(configured),release)

# PostgreSQL's own targets, which are handed on unchanged.
upstream_targets = docs html man world world-bin install-docs install-world \
	install-world-bin install-strip installdirs uninstall installcheck \
	installcheck-world coverage coverage-html

.PHONY: all install run stop check check-world bench lint format tree patches \
	check-sizes check-clients check-dropin check-deb check-aarch64 check-sqlsmith \
	check-kernel check-sanitized check-pin check-recipes check-replay check-source torture \
	sabotage dist deb image pin review reviewed clean distclean $(upstream_targets)

# Each recipe is parallel inside, and they share one source tree.
.NOTPARALLEL:

all:
	@$(config)/build $(default_build) world-bin

install: all
	@$(config)/build $(default_build) install-world-bin

$(upstream_targets):
	@$(config)/build $(default_build) $@

run:
	@$(config)/cluster run

stop:
	@$(config)/cluster stop

check:
	@$(config)/check $(SUITES)

check-world:
	@$(config)/check --build $(or $(configured),check) world

# Segments of six blocks, with the usual size cache and then the smallest.
check-sizes:
	@PROVE_TESTS='t/3*.pl' $(config)/check --build segments regress abreast
	@TEMP_CONFIG="$$(cd build && pwd -P)/tree/src/test/modules/test_abreast/one_bucket.conf" \
		$(config)/check --build segments regress

# The SPIN models run no server, so the sanitizers have nothing to see in them.
check-sanitized:
	@PROVE_TESTS="$${PROVE_TESTS:-$$(cd $(srcdir)/src/test/modules/test_abreast && ls t/*.pl | grep -v _models | xargs)}" \
		$(config)/check --build sanitized extension abreast

check-replay:
	@$(config)/check replay

check-clients:
	@$(config)/check clients

check-dropin:
	@$(config)/check dropin

check-pin:
	@$(config)/check pin

check-aarch64:
	@$(config)/check aarch64

check-kernel:
	@$(config)/check kernel

check-deb: deb
	@$(config)/acceptance package

check-recipes:
	@$(config)/acceptance recipes

check-source:
	@$(config)/acceptance source

torture:
	@$(config)/torture torture

check-sqlsmith:
	@$(config)/torture sqlsmith

sabotage:
	@$(config)/sabotage $(MECHANISMS)

dist deb:
	@$(config)/$@

image: deb
	@$(config)/image

pin:
	@$(config)/pin '$(VERSION)' $(SHA256)

review:
	@$(config)/assemble review.differences
	@$(config)/assemble review.state

reviewed:
	@$(config)/assemble review.record '$(or $(MECHANISMS),$(error name what you have reviewed, as in: make reviewed MECHANISMS=all))'
	@$(config)/assemble review.state

bench:
	@$(config)/bench

lint:
	@$(config)/lint $(LINTERS)

format:
	@$(config)/lint format

tree:
	@$(config)/packages build
	@$(config)/assemble

patches:
	@$(config)/assemble write '$(PATCH)' $(FILES)

clean distclean:
	@$(config)/clean $@
