# shellcheck shell=bash
# What the scripts in this folder share.  They run in the folder that make or
# configure was started in, and keep all they make under "build" there.

set -euo pipefail
umask 022
unset CDPATH

config=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
# shellcheck disable=SC2034  # for the scripts that read this one
source=$(dirname "$config")

# Servers and tests run as this account when make is run by root.
server_user=${ABREAST_USER:-abreast}

# For the sanitized build.  PostgreSQL frees nothing at exit, and measures its
# stack by the addresses of local variables.
export ASAN_OPTIONS=${ASAN_OPTIONS:-detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1}
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1:abort_on_error=1}

say() {
	printf 'abreast: %s\n' "$*" >&2
}

die() {
	say "error: $*"
	exit 1
}

is_root() {
	[ "$(id -u)" -eq 0 ]
}

need_programs() {
	local program
	for program in "$@"; do
		command -v "$program" >/dev/null || die "the program \"$program\" is needed and is not installed"
	done
}

# Sets $upstream_version and $upstream_sha256.
read_pin() {
	local pin
	pin=$(tr '\r' '\n' <"$config/upstream.conf")
	upstream_version=$(sed -nE 's/^ *upstream_version *= *([0-9]+\.[0-9]+) *$/\1/p' <<<"$pin")
	upstream_sha256=$(sed -nE 's/^ *upstream_sha256 *= *([0-9a-f]{64}) *$/\1/p' <<<"$pin")
	[[ -n $upstream_version && -n $upstream_sha256 ]] ||
		die "config/upstream.conf needs the lines upstream_version=MAJOR.MINOR and upstream_sha256=SUM"
}

# The mirrors of Debian's main archive that this machine's apt uses.
debian_mirrors() {
	# shellcheck disable=SC2016  # apt expands these
	{
		apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'
		apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian(\.list)?/?$' || true
	} 2>/dev/null | awk '!seen[$0]++'
}

# Usage: install_from_npm NAME MANIFEST FOLDER
install_from_npm() {
	! cmp -s "$2" "$3/installed.json" || return 0
	say "installing $1"
	install -D -m 644 "$2" "$3/package.json"
	npm install --prefix "$3" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error >&2 ||
		die "npm could not install $1"
	cp "$2" "$3/installed.json"
}

# Can every account reach this folder?
is_reachable() {
	[ -n "$(find "$1" -maxdepth 0 -perm -o=x)" ] && { [ "$1" = / ] || is_reachable "$(dirname "$1")"; }
}

# Sets $work, and creates that folder.  It is ./build itself, unless
# PostgreSQL's makefiles cannot cope with the path or the server's account
# cannot reach it.  Then ./build is a link to a folder elsewhere.
open_work_folder() {
	local here parent
	here=$(pwd -P)
	if [ ! -d build ]; then
		rm -f build
		if is_root; then parent=/var/lib/abreast; else parent=${XDG_STATE_HOME:-$HOME/.local/state}/abreast; fi
		if { [[ $here == *[^[:alnum:]/._+-]* ]] || { is_root && ! is_reachable "$here"; }; } &&
			mkdir -p "$parent" 2>/dev/null && [ -w "$parent" ]; then
			ln -s "$(mktemp -d "$parent/build.XXXXXX")" build
			chmod 755 build/
			say "this folder's path or permissions do not suit the server, so ./build is a link to $(readlink build)"
		else
			mkdir build 2>/dev/null || die "cannot write in $here; run configure from a folder of your own"
		fi
	fi
	work=$(cd build && pwd -P)
}

# Gives folders, which are created if need be, to the account that as_server runs as.
give_to_server() {
	mkdir -p "$@"
	is_root || return 0
	if ! id "$server_user" >/dev/null 2>&1; then
		[ -z "${ABREAST_USER:-}" ] || die "ABREAST_USER names \"$server_user\", and there is no such account"
		say "creating the system account \"$server_user\", because the server must not run as root"
		PATH=$PATH:/usr/sbin useradd --system --user-group --no-create-home --home-dir /nonexistent \
			--shell /usr/sbin/nologin "$server_user"
	fi
	[ "$(id -u "$server_user")" -ne 0 ] || die "ABREAST_USER must not name root"
	is_reachable "$work" ||
		die "the account \"$server_user\" cannot reach $work; move ./build to a public folder and link to it"
	mkdir -p "$work/home"
	chown -hR "$server_user:" "$work/home" "$@"
}

# Runs a command in the work folder, and not as root.
as_server() (
	cd "$work"
	is_root || exec "$@"
	local folder path=
	while IFS= read -r -d: folder; do
		if [[ $folder == /* && -d $folder ]] && is_reachable "$folder"; then path+=${path:+:}$folder; fi
	done <<<"$PATH:"
	[ -z "${TMPDIR:-}" ] || is_reachable "$TMPDIR" || unset TMPDIR
	exec setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --init-groups \
		env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME -u XDG_RUNTIME_DIR HOME="$work/home" PATH="$path" \
		USER="$server_user" LOGNAME="$server_user" CCACHE_DISABLE=1 "$@"
)

# PostgreSQL's makefiles do their set-up only in the outermost make, so theirs
# must look like one.  It inherits our variables and our number of jobs.
detach_make() {
	unset MAKELEVEL MFLAGS
	MAKEFLAGS=$(sed -E 's/ *--jobserver-[a-z]*=[^ ]*//' <<<"${MAKEFLAGS:-}")
	export MAKEFLAGS
	make=(make --no-print-directory)
	[[ " ${MAKEFLAGS%% -- *}" == *" -j"* ]] || make+=("-j$(nproc)")
}

# Keeps a caller's connection settings away from the servers that we start.
forget_connection_settings() {
	unset PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGSERVICE PGOPTIONS PGDATA
}
