# shellcheck shell=bash disable=SC2154  # common.sh and check set the variables
# The suites that PostgreSQL's makefiles do not run.  Each has a function that
# installs and builds what it needs, and one that runs it.

prepare_tools() {
	"$config/packages" build
}

run_tools() {
	python3 -B -m unittest discover -v -s "$config/tests" -t "$config" &&
		(cd "$source" && python3 -B -m unittest discover -v -s bench/tests) &&
		python3 -B -m unittest discover -v -s "$source/src/test/replay/tests" -t "$source/src/test"
}

prepare_pin() {
	"$config/packages" build check
	"$config/assemble"
	give_to_server "$work/home"
}

run_pin() {
	UPSTREAM=$work/upstream SCRATCH=$work/obj/pin SERVER_USER=$server_user \
		python3 -B -m unittest discover -v -s "$source/src/test/pin"
}

prepare_replay() {
	local name
	[[ ${SEED:-1} =~ ^[0-9]+(\ +[0-9]+)*$ ]] || die "SEED must be whole numbers with spaces between, not \"$SEED\""
	for name in ${BUILDS:-replay}; do
		[[ $name =~ ^(replay|release|release-pgo)$ ]] || die "BUILDS may name replay, release and release-pgo, not \"$name\""
	done
	[[ ${REUSE:-yes} =~ ^(yes|no)(\ +(yes|no))?$ ]] || die "REUSE must be yes, no or both words, not \"$REUSE\""
	for name in stock ${BUILDS:-replay}; do
		"$config/build" --install "$name"
	done
	give_to_server "$work/obj/recording"
}

run_replay() {
	local seeds builds reuse names
	read -r -a seeds <<<"${SEED:-1}"
	read -r -a builds <<<"${BUILDS:-replay}"
	read -r -a reuse <<<"${REUSE:-yes}"
	read -r -a names <<<"${TESTS:-}"
	as_server env PYTHONPATH="$work/tree/src/test" /usr/bin/python3 -B -m replay --stock "$work/install/stock" \
		--builds "${builds[@]/#/$work/install/}" --source "$work/upstream" --regress "$work/obj/stock/src/test/regress" \
		--output "$work/obj/recording" --seeds "${seeds[@]}" --tests "${names[@]}" --share "${SHARE:-100}" \
		--protocols "${PROTOCOLS:-1}" --reuse "${reuse[@]}"
}

# Usage: source_apt RELEASE APT-GET-ARGUMENT...
# Runs apt-get on the source packages of a Debian release, with lists of its own
# in the current folder.  It checks the archive's signature.
source_apt() {
	mkdir -p lists/partial
	echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
		"$(debian_mirrors | sed -n 1p) $1 main" >sources.list
	echo '#clear APT::Update;' >no-hooks.conf
	apt-get -qq -c no-hooks.conf -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=- \
		-o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Update::Error-Mode=any "${@:2}" 2>apt.log ||
		die "\"apt-get ${*:2}\" failed for the sources of $1: $(tail -n 3 apt.log)"
}

# Django's tests are only in its source package.
fetch_django() (
	folder=$work/obj/django
	[ ! -f "$folder/tests/runtests.py" ] || exit 0
	say "downloading Django's source package"
	rm -rf "$folder" "$folder.new"
	mkdir -p "$folder.new/unpacked"
	cd "$folder.new" || exit
	# shellcheck source=/dev/null
	release=$(. /etc/os-release && echo "$VERSION_CODENAME")
	source_apt "$release" update
	source_apt "$release" source --download-only python-django >/dev/null
	tar -xf python-django_*.orig.tar.gz --no-same-owner --strip-components=1 -C unpacked
	mv unpacked "$folder"
	rm -rf "$folder.new"
)

# Unpacks the authors' tarballs of the extensions that check-dropin builds, in
# whichever versions Debian 14 has now.  It is the first to have them for
# PostgreSQL 18.  A package that it has dropped gets no folder, and its test is skipped.
fetch_extensions() (
	folder=$work/obj/extensions
	[ ! -d "$folder" ] || exit 0
	say "downloading the source packages of pg_repack and pgaudit"
	rm -rf "$folder.new"
	mkdir -p "$folder.new/unpacked"
	cd "$folder.new" || exit
	source_apt forky update
	# shellcheck disable=SC2016  # apt expands it
	index=$(source_apt forky indextargets --format '$(FILENAME)' 'Identifier: Sources')
	/usr/lib/apt/apt-helper cat-file "$index" >Sources || die "apt has no list of Debian's source packages"
	for package in pg-repack pgaudit-18; do
		grep -qxF "Package: $package" Sources || continue
		source_apt forky source --download-only --tar-only --only-source "$package" >/dev/null
		mkdir "unpacked/$package"
		tar -xf "$(compgen -G "${package}_*.orig.tar.*" | grep -v '\.asc$')" --no-same-owner --no-same-permissions \
			--strip-components=1 -C "unpacked/$package" || die "could not unpack the source of $package"
	done
	mv unpacked "$folder"
	rm -rf "$folder.new"
)

# The builds come before any download, since unpacking PostgreSQL empties obj.
prepare_clients() {
	"$config/packages" build clients
	"$config/build" --install release
	"$config/build" --install stock
	give_to_server "$work/home"
	install_from_npm node-postgres "$source/src/test/clients/package.json" "$work/obj/npm"
	fetch_django
}

run_clients() {
	as_server env ABREAST_BIN="$work/install/release/bin" NODE_PATH="$work/obj/npm/node_modules" \
		STOCK_BIN="$work/install/stock/bin" DJANGO_SOURCE="$work/obj/django" \
		/usr/bin/python3 -B -m unittest discover -v -s "$work/tree/src/test/clients"
}

prepare_dropin() {
	"$config/packages" build dropin
	local name
	for name in release stock minimal; do
		"$config/build" --install "$name"
	done

	fetch_extensions
	if [ ! -f "$work/obj/pgvector/lib/vector.so" ] && command -v micromamba >/dev/null; then
		say "installing pgvector from conda-forge"
		micromamba create --quiet --yes --always-copy --prefix "$work/obj/pgvector" --override-channels \
			--channel conda-forge pgvector postgresql=18 >/dev/null || die "micromamba could not install pgvector"
	fi

	rm -rf "$work/obj/dropin"
	mkdir "$work/obj/dropin"
	cp -R --no-preserve=mode "$source/doc" "$work/obj/dropin"
	give_to_server "$work"/obj/{dropin,stock/}
}

run_dropin() {
	local tests=$work/tree/src/test/dropin out=$work/obj/dropin
	# shellcheck disable=SC2016  # the inner shell expands them
	as_server env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS PATH="$work/install/release/bin:/usr/bin:/bin" \
		ABREAST_WORK="$work" ABREAST_MANUAL="$out/doc" TESTDATADIR="$out" TESTLOGDIR="$out/log" \
		PG_REGRESS="$work/obj/release/src/test/regress/pg_regress" \
		sh -c 'cd "$0" && prove -I . -I ../perl $1 $2' "$tests" "$prove_flags" "${PROVE_TESTS:-t/*.pl}"
}

# The programs start one another, so each is reached through a script that runs
# it under qemu.  The kernel's own settings for foreign programs are left alone.
prepare_aarch64() {
	"$config/build" --install aarch64
	local out=$work/obj/qemu program
	rm -rf "$out"
	mkdir -p "$out/programs"
	for program in "$work"/install/aarch64/bin/{initdb,pg_ctl,postgres,psql} "$work/obj/aarch64/src/test/regress/pg_regress"; do
		# shellcheck disable=SC2016  # the script expands them
		printf '#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" %s "$@"\n' "$program" \
			>"$out/programs/${program##*/}"
	done
	chmod +x "$out"/programs/*
	give_to_server "$out"
}

run_aarch64() {
	local suite=$work/tree/src/test/regress out=$work/obj/qemu
	as_server env PATH="$out/programs:/usr/bin:/bin" PGCTLTIMEOUT=600 pg_regress --bindir= --no-locale --encoding=UTF8 \
		--temp-instance="$out/instance" --inputdir="$suite" --outputdir="$out" --schedule="$suite/parallel_schedule" \
		--dlpath="$work/obj/aarch64/src/test/regress"
}

# Debian's kernels are unpacked in the work folder, and never installed.  Debian 12
# offers 6.12 beside its usual one.
prepare_kernel() {
	[ "$(uname -m)" = x86_64 ] || die "the kernels are tested on x86-64 only"
	"$config/packages" build kernel
	"$config/build" --install release
	give_to_server "$work/home"

	local out=$work/obj/kernels packages package
	packages=$(apt-cache depends linux-image-cloud-amd64 linux-image-6.12-cloud-amd64 | sed -n 's/^ *Depends: //p') ||
		die "this machine's apt knows none of Debian's kernels"
	mkdir -p "$out"
	for package in $packages; do
		[ ! -f "$out/boot/vmlinuz-${package#linux-image-}" ] || continue
		say "downloading $package"
		(cd "$out" && apt-get -qq download "$package" && dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x ./boot &&
			rm "$package"_*.deb) || die "could not download and unpack $package; try \"apt-get update\""
	done
}

run_kernel() {
	as_server env ABREAST_BIN="$work/install/release/bin" ABREAST_KERNELS="$work/obj/kernels/boot" \
		/usr/bin/python3 -B -m unittest discover -v -s "$work/tree/src/test/kernel"
}
