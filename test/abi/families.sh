# shellcheck shell=bash
# Sourced by the tests whose programs are built for another MPI library, and run on Weft.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

export PYTHONDONTWRITEBYTECODE=1

# on_weft MPIRUN_ARGUMENT...: runs ./program, which was built for $FAMILY, and makes sure whose library it gets.
on_weft() {
    local -x LD_LIBRARY_PATH=$PREFIX/lib/weft/abi/$FAMILY
    succeeds ldd ./program
    expect_output "libmpi.* => $LD_LIBRARY_PATH/"
    expect_no_output 'libmpi(ch|chfort|_mpifh|_use.*)?\.so.* => /(usr/)?lib/'
    succeeds mpirun --oversubscribe "$@"
    expect_no_error 'different size|two MPI libraries'
}

# for_each_family COMMAND...: with Debian's compilers.
for_each_family() {
    for FAMILY in mpich openmpi; do "$@"; done
}
