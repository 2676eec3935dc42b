# shellcheck shell=bash
# What the tests of fault tolerance share. Source it in place of test/lib.sh.
# shellcheck source=test/runtime/jobs.sh
. "$(dirname "${BASH_SOURCE[0]}")/../runtime/jobs.sh"

CASES=$BUILD/test/fault/cases
TOLERANT=(mpirun --with-ft ulfm --bind-to none --mca mpi_yield_when_idle 1 --mca pml_ob1_crowded_sleep_after 0.0002)
RUN_TIMEOUT=${RUN_TIMEOUT:-60}

# survives 'CASE...' SURVIVORS DEATHS MPIRUN_OPTION...
survives() {
    local name
    for name in $1; do
        succeeds "${TOLERANT[@]}" "${@:4}" "$CASES" "$name"
        expect_count "$2" '^ok$'
        expect_count "$3" '^mpirun: .*The other ranks go on' "$STDERR"
        # A failed write is always mentioned, and a crash prints its stack.
        [[ $name == @(files|crash_*) ]] || expect_count "$3" . "$STDERR"
    done
}

# Only for test hosts and guests, whose processes are all the test's own.
no_job_is_left() { ! grep -Eqs '^[0-9]+ \((mpirun|orted|weft-guardian|cases|chaos)\) [^Z]' /proc/[0-9]*/stat; }
