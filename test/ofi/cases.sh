# shellcheck shell=bash
# What the tests of btl/ofi share. $OFI holds mpirun's options for one provider and one placement.
# shellcheck source=test/mpi/cases.sh
. "$(dirname "${BASH_SOURCE[0]}")/../mpi/cases.sh"
# shellcheck source=test/native/cases.sh
. "$SRC/test/native/cases.sh"

[ -e "$PREFIX/lib/weft/mca_btl_ofi.so" ] || skip 'this build lacks btl/ofi'

# shellcheck disable=SC2034 # for the files that source this
readonly RANKS=$BUILD/test/ofi/ranks
OFI=()
# rxm would otherwise fill 64 MiB of buffers for each endpoint.
export FI_OFI_RXM_MSG_RX_SIZE=128

# spread OPTION...: ranks alternate between two test hosts.
spread() { OFI=(--host 'n1:4,n2:4' --map-by node --mca plm_rsh_agent "$AGENT" -x 'FI_*' -x 'LD_LIBRARY_PATH*' "$@"); }

# over_ofi PROGRAM 'CASE...' RANKS [OPTION...]: a program of test/mpi, with no other way than ofi.
over_ofi() { passes "$1" "$2" -n "$3" --mca btl self,ofi "${OFI[@]}" "${@:4}"; }

own_cases() { over_ofi ../ofi/ranks "$1" 2 "${@:2}"; }

abandons() { WEFT_MCA_btl=self,ofi succeeds "$BUILD/test/ofi/abandon" "$1"; }

has_visitors() { WEFT_MCA_btl=self,ofi succeeds "$BUILD/test/ofi/visitors" 48; }

traffic() {
    RUN_TIMEOUT=2000 succeeds "$SRC/test/stress/run" "$@" ofi "${OFI[@]}"
    expect_output ': [1-9][0-9]* jobs .* [1-9][0-9]* bytes were right$'
    cat "$STDOUT"
}

# mpi_cases TITLE check|slow: the second argument runs the first four.
mpi_cases() {
    $2 "$1: sends of every kind arrive, in order" over_ofi p2p 'modes lengths truncation order' 2
    $2 "$1: random accesses to windows match plain arrays" over_ofi rma 'random errors' 2
    $2 "$1: transfers go on while ranks are away" \
        over_ofi background 'receiver_away sender_away both_away tested cancel' 2
    $2 "$1: no thread wakes without work" own_cases 'windows quiet'
    slow "$1: the other sends, and probes" over_ofi p2p 'synchronous exchanges buffers partitions probes' 3
    slow "$1: requests are cancelled and freed" over_ofi requests 'waits cancelling freeing' 2
    slow "$1: threads send and wake each other" over_ofi threads 'streams wakeups' 2
    slow "$1: atomics hold" over_ofi rma_atomic 'order sizes' 3
    slow "$1: a window is served while its owner computes" over_ofi rma_absent 'computing posted' 2
    slow "$1: atomics race" over_ofi rma_atomic race 3
    slow "$1: locks exclude" over_ofi rma_passive 'locks hand_over nocheck' 3
    slow "$1: windows take floods" over_ofi rma 'pairs flood' 3
    slow "$1: windows take threads" over_ofi rma threads 2
    slow "$1: collectives and files go on in the background" \
        over_ofi background 'partitioned other_requests collectives files forks_and_signals' 2
    slow "$1: a job outlives a rank" survives 'messages order wildcards collectives agreeing lock_of_the_dead'
    slow "$1: credit bounds a flood" over_ofi credit 'head_to_head bounded all_flood_all' 4 \
        --mca pml_ob1_eager_credit_total 256k
}

# survives 'CASE...': of test/fault, in which one of four ranks is killed.
survives() {
    local name
    for name in $1; do
        succeeds mpirun --with-ft ulfm --oversubscribe -n 4 --mca btl self,ofi "${OFI[@]}" \
            --mca mpi_yield_when_idle 1 "$BUILD/test/fault/cases" "$name"
        expect_count 3 '^ok$'
    done
}

# The layer's padding and oversized messages keep up to 16 more multi-receive buffers in use.
weighing_the_heap() {
    [ -z "${OFI_LAYER:-}" ] || export WEFT_MCA_btl_ofi_receive_buffer_size=0
    "$@"
}

# native_cases TITLE check|slow: the environment names the provider.
native_cases() {
    local name
    $2 "$1: weft.h: api" group ofi api
    for name in close multi access lists; do slow "$1: weft.h: $name" group ofi $name; done
    slow "$1: weft.h: credit" weighing_the_heap group ofi credit
    $2 "$1: a stranger cannot connect" stranger ofi
    $2 "$1: random operations and kills" random ofi 1 1000
    slow "$1: a stopped peer lives and a dead one is noticed" liveness ofi 2
    slow "$1: 500 connect-send-close cycles" weighing_the_heap churn ofi 10
}
