# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What compare and tune share: finding Weft, and telling how the two cores are placed.

BENCH=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
SRC=${BENCH%/contrib/bench}
BUILD=$(readlink -m "${WEFT_BUILD:-$SRC/build}")
export LC_ALL=C

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# find_weft PREFIX-OR-EMPTY: sets PREFIX.
find_weft() {
    local program places=$BUILD/install/bin:$PATH
    [ -z "$1" ] || places=$1/bin
    program=$(PATH=$places command -v weft_bench) ||
        die "Weft is not installed${1:+ in $1}; run contrib/demo, or name its prefix with --prefix"
    PREFIX=$(readlink -f "${program%/*}/..")
}

# build_probe DIR: sets PROBE.
build_probe() {
    PROBE=$1/probe
    cc -O2 -D_GNU_SOURCE -pthread -o "$PROBE" "$BENCH/probe.c" || die "cannot build the probe"
    "$PROBE" cpus >/dev/null || exit 2
}

# Sets PLACEMENT to a name for how the cores are placed now: the first cache-line time, in
# nanoseconds, that was seen to be near the present one. Only figures of one placement compare.
PLACEMENTS=()
probe_placement() {
    local now
    now=$("$PROBE" line) || exit 2
    for PLACEMENT in "${PLACEMENTS[@]}"; do
        ((now * 10 > PLACEMENT * 17 || PLACEMENT * 10 > now * 17)) || return 0
    done
    PLACEMENT=$now
    PLACEMENTS+=("$now")
}
