# shellcheck shell=bash
# Shared by the rigs: where they keep what they fetch, and how they fetch Debian's packages.

RIG=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
SRC=${RIG%/test/rig}
BUILD=$(readlink -m "${WEFT_BUILD:-$SRC/build}")
CACHE=$(readlink -m "${WEFT_RIG_CACHE:-$BUILD/rig}")
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "${0##*/}: $*" >&2
    exit 125
}

# This machine cannot provide the rig. Tests report status 77 as a skip, with this line.
unavailable() {
    echo "${0##*/}: $*" >&2
    exit 77
}

# require PROGRAM:PACKAGE...
require() {
    local pair
    for pair; do
        command -v "${pair%:*}" >/dev/null || unavailable "${pair%:*} is missing (package ${pair#*:})"
    done
}

# cached NAME FUNCTION [ARGUMENT...]: has the function fill $CACHE/NAME, which is its working
# directory, once. Several users may ask at the same time; a failed attempt is not kept.
cached() {
    local target=$CACHE/$1
    shift
    [ ! -d "$target" ] || return 0
    mkdir -p "$CACHE"
    (
        flock 9
        [ ! -d "$target" ] || exit 0
        rm -rf "$target.part"
        mkdir "$target.part"
        cd "$target.part" || exit
        "$@" >&2
        mv "$target.part" "$target"
    ) 9>"$target.lock"
}

# unpack PACKAGE...: extracts packages into the working directory, without installing them.
unpack() {
    local deb
    require apt-get:apt dpkg:dpkg
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" ||
        unavailable "cannot download $* (is the package list current? try apt-get update)"
    for deb in ./*.deb; do
        dpkg -x "$deb" .
        rm "$deb"
    done
    merge_into_usr
}

merge_into_usr() {
    local top
    for top in bin sbin lib; do
        [ -d $top ] || continue
        mkdir -p usr
        cp -alf $top usr/
        rm -r "./$top"
    done
}

# own_apt ARGUMENT...: apt-get with lists of its own in ./apt, so that the system's learns of no other
# release or architecture.
own_apt() {
    require apt-get:apt
    mkdir -p apt/{lists,archives}/partial
    apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::State="$PWD/apt" -o Dir::State::status=/dev/null \
        -o Dir::Cache="$PWD/apt" -o Debug::NoLocking=1 "$@"
}

# unpack_with_dependencies PACKAGE...: also those that this machine would have to install.
unpack_with_dependencies() {
    local plan packages
    require apt-get:apt
    plan=$(apt-get -s --no-install-recommends install "$@") || unavailable "apt does not offer $*"
    mapfile -t packages < <({
        printf '%s\n' "$@"
        awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }' <<<"$plan"
    } | sort -u)
    unpack "${packages[@]}"
}
