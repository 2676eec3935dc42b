# shellcheck shell=bash
# Sourced by the tests of MPI-IO.
# shellcheck source=test/mpi/cases.sh
. "$(dirname "${BASH_SOURCE[0]}")/../mpi/cases.sh"

# The programs remove their own files, so any other is the library's.
expect_no_files() { expect_equal "$(ls -A)" ''; }

# io_passes PROGRAM 'CASE...' MPIRUN_OPTION...
io_passes() {
    passes "../io/$1" "${@:2}"
    expect_no_files
}

# matches_model REPRESENTATION FIRST-SEED SEEDS MPIRUN_OPTION...
matches_model() {
    RUN_TIMEOUT=600 succeeds mpirun --oversubscribe "${@:4}" "$BUILD/test/io/model" "${@:1:3}"
    expect_output "^ok $3 seeds$"
    expect_no_error
    expect_no_files
}
