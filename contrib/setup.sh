# shellcheck shell=bash disable=SC2034 # the lists are for the scripts that source this
# What contrib/demo and contrib/check share: installing packages, and building under $BUILD.

SRC=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
BUILD=$(readlink -m "${WEFT_BUILD:-$SRC/build}")
PREFIX=$BUILD/install
export WEFT_BUILD=$BUILD

# Debian's and Ubuntu's names. None of these starts a service.
BUILD_PACKAGES=(gcc make autoconf automake pkg-config perl python3 libhwloc-dev libevent-dev
    libpmix-dev libsodium-dev libjansson-dev libdw-dev)
FABRIC_PACKAGES=(libibverbs-dev librdmacm-dev ibverbs-providers libfabric-dev)
JAVA_PACKAGES=(default-jdk-headless junit5)
GUEST_PACKAGES=(qemu-system-x86 kmod cpio xz-utils zstd iproute2 ibverbs-utils)
TEST_PACKAGES=(g++ gfortran valgrind libcmocka-dev cmake meson spin nftables procps strace hwloc
    openssh-client gdb groff-base man-db)
FULL_PACKAGES=(chromium clang libclang-rt-dev dpkg-dev file git)
[ "$(uname -m)" = aarch64 ] || FULL_PACKAGES+=(libc6-dev-arm64-cross {gcc,gfortran}-aarch64-linux-gnu)
LINT_PACKAGES=(clang-format clang-tidy shellcheck flake8 mypy checkstyle git)

say() { echo "== $*"; }

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -cx installed)" != 0 ]; }

# Packages that cannot be installed are only named: configure and the tests say what they lack.
install_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. Install the equivalents of: $*"
        return
    fi
    for package; do is_installed "$package" || missing+=("$package"); done
    # The rigs download packages too, so an image without package lists needs them in any case.
    [ ${#missing[@]} != 0 ] || ! compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null || return 0
    if [ $EUID != 0 ]; then
        apt=(sudo "${apt[@]}")
        if ! command -v sudo >/dev/null; then
            [ ${#missing[@]} = 0 ] || say "Without sudo, these cannot be installed: ${missing[*]}"
            return
        fi
    fi
    say "Installing: ${missing[*]:-the package lists}"
    if ! "${apt[@]}" update || ! "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null; then
        say "That failed; trying without them"
    fi
}

# quietly COMMAND...: shows the end of the output only if the command fails.
quietly() {
    "$@" >>"$BUILD/setup.log" 2>&1 && return
    tail -n 40 "$BUILD/setup.log" >&2
    die "$1 failed; the whole output is in $BUILD/setup.log"
}

# configure_tree [ARGUMENT...]: the arguments, which are the demo's, leave things out. So they do not
# touch a tree that has everything, and a call without them starts the demo's tree afresh.
configure_tree() (
    [[ $SRC$BUILD != *[[:space:]\"\'\$\&\;\|\\\#\`]* ]] ||
        die "make cannot build in a path with spaces or shell characters: $BUILD"
    mkdir -p "$BUILD" && cd "$BUILD" || exit
    : >setup.log
    say "Configuring in $BUILD"
    [ -x "$SRC/configure" ] || quietly "$SRC/autogen.pl"
    if [ -f demo.arguments ] && [ "$(<demo.arguments)" != "$*" ]; then
        [[ $# -gt 0 || ! -f Makefile ]] || quietly make clean
        rm -f Makefile demo.arguments
    fi
    # A tree configured before its optional packages came would silently lack their parts.
    if [ $# = 0 ] && [ -f Makefile ] && grep -qE '^(VERBS_LIBS|OFI_LIBS|CMOCKA_LIBS|DW_LIBS|FC) = *$' Makefile ||
        { [ $# = 0 ] && [ -f Makefile ] && grep -q '^JDK = *$' Makefile && command -v javac >/dev/null; }; then
        quietly ./config.status --recheck
    fi
    if [ ! -f Makefile ]; then
        [ $# = 0 ] || echo "$*" >demo.arguments
        quietly "$SRC/configure" --prefix="$PREFIX" --libdir="$PREFIX/lib" "$@"
    fi
    grep -qxF "prefix = $PREFIX" Makefile ||
        die "$BUILD is configured to install elsewhere; name another directory in WEFT_BUILD"
    quietly make Makefile config.h
)

# build_tree TARGET...: one after another, because "all" and "install" each start a make of their
# own, which would race with the first for the same objects.
build_tree() {
    local target
    say Building
    for target in all "$@" install; do quietly make -C "$BUILD" -j"$(nproc)" "$target"; done
}
