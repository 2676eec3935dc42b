# shellcheck shell=bash
# Sourced by the tests whose programs are built on seeded.h.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# passes PROGRAM 'CASE...' MPIRUN_OPTION...
passes() {
    local names
    read -ra names <<<"$2"
    succeeds mpirun --oversubscribe "${@:3}" "$BUILD/test/mpi/$1" "${names[@]}"
    expect_count ${#names[@]} '^ok '
}

# dies PROGRAM CASE RANKS PATTERN: the job fails, and says this.
dies() {
    run mpirun --oversubscribe -n "$3" "$BUILD/test/mpi/$1" "$2"
    expect_failure
    expect_no_output '^ok '
    expect_error "$4"
}

# with_memory GB COMMAND...
with_memory() {
    (($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) > $1 * 1000000)) || skip "needs $1 GB of memory"
    RUN_TIMEOUT=300 "${@:2}"
}
