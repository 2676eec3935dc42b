# shellcheck shell=bash
# The cases that hold on every verbs device, and what the tests of openib share.

readonly TRAFFIC=$BUILD/test/rdma/traffic CONNECTIONS=$BUILD/test/rdma/connections
# shellcheck disable=SC2034
readonly STRICT=(-x "LD_PRELOAD=$BUILD/test/rdma/strict.so")
export RUN_TIMEOUT=600

packets() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/sent_pkts"; }

# How often a frame has found no receive posted.
not_ready() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/send_rnr_err; }

# These two judge a job of two ranks that ran with btl_base_verbose 10.
expect_tcp() {
    expect_count 2 'connected to rank [01] over tcp' "$STDERR"
    expect_count 1 'using btl/tcp.*rxe[0-9]:1' "$STDERR"
    expect_no_error 'connected to rank [01] over openib'
}

# expect_one_rail DEAD LIVE
expect_one_rail() {
    expect_count 2 "connected to rank [01] at .* over $2:1, 1 rail," "$STDERR"
    expect_count 1 "$1:1 .* gets no answer from .* goes on over its other ports" "$STDERR"
}

# attempt RANKS ARGUMENT...: a job that has no other way than openib.
attempt() { run mpirun --oversubscribe --mca btl self,openib -n "$@"; }

job() {
    attempt "$@"
    expect_status 0
}

# traffic 'CASE...' RANKS [OPTION...]
traffic() {
    local names
    read -ra names <<<"$1"
    job "${@:2}" "$TRAFFIC" "${names[@]}"
    expect_count ${#names[@]} '^ok '
}

# strictly 'CASE...' RANKS [OPTION...]: held to what an adapter enforces.
strictly() {
    traffic "$1 unbroken" "${@:2}" "${STRICT[@]}"
    (($(grep -c '^strict: closed' "$STDERR") >= $2)) || fail 'not every rank closed its device'
}

# bare 'CASE...' [VARIABLE=VALUE...]: cases of connections.c. A variable that starts with a small
# letter is a parameter of btl/openib.
bare() {
    local names variable settings=()
    read -ra names <<<"$1"
    for variable in "${@:2}"; do
        [[ $variable == [A-Z]* ]] && settings+=("$variable") || settings+=("WEFT_MCA_btl_openib_$variable")
    done
    succeeds env "${STRICT[1]}" "${settings[@]}" "$CONNECTIONS" "${names[@]}"
    expect_count ${#names[@]} '^ok '
}

# Each of these three takes further variables.
closes_idle() { bare idle max_connections=0 idle_time=0.01 "$@"; }
survives_breaks() { bare breaks STRICT_BREAK=150 ib_timeout=14 "$@"; }
moves_rings() { bare rings max_eager_rdma=2 eager_rdma_threshold=4 "$@"; }

passes_rounds() {
    for _ in 1 2; do
        : >round
        wait_until 200 test ! -e round
    done
}

carries_data() {
    local before
    before=$(packets "$1")
    passes_rounds
    (($(packets "$1") - before >= 64))
}

# flap RAIL RETURNS [OPTION...]: also runs the function $WHILE_DOWN.
flap() {
    at_exit ip link set "eth$1" up
    (
        trap ': >stop' EXIT
        passes_rounds
        ip link set "eth$1" down
        passes_rounds
        ${WHILE_DOWN:-}
        ip link set "eth$1" up
        if $2; then wait_until 200 carries_data "rxe$1"; else passes_rounds; fi
    ) &
    WEFT_MCA_btl_openib_if_include='' traffic stopped 2 "${@:3}"
    wait $!
    expect_count 1 "rxe$1:1" "$STDERR"
    expect_no_error "rxe$((1 - $1))"
}

# collectives RANKS [OPTION...]
collectives() {
    job "$@" weft_bench collectives --validate --sizes 8,40k
    expect_output allreduce
}

# osu RANKS,... [OPTION...]: a case only where OSU_DIR is set.
osu() {
    RUN_TIMEOUT=6000 succeeds "$SRC/contrib/osu/run" --family blocking --ranks "$1" --timeout 900 \
        --sizes 4:32768 --iterations 1 "$OSU_DIR" --mca btl "${BTLS:-self,openib}" "${@:2}"
    expect_output '^[1-9][0-9]+ passed, 0 failed, 0 skipped$'
}

# storms JOBS RANKS [OPTION...]: every other job has four threads a rank.
storms() {
    local kinds=(storm threads) i
    for ((i = 0; i < $1; i++)); do traffic "${kinds[i % 2]} everyone" "${@:2}"; done
}

# ring RANKS
ring() {
    traffic ring "$@"
    expect_count "$1" '^rank [0-9]+ has 2 connections$'
}

preconnected() {
    traffic 'ring everyone' 4 --mca mpi_preconnect_all 1
    expect_count 4 '^rank [0-9]+ has 3 connections$'
}

# busy_rank SECONDS [OPTION...]
busy_rank() {
    (sleep "$1" && : >go) &
    traffic busy 2 "${@:2}"
}

# memory REGISTRATIONS [OPTION...]: how often five messages from one buffer register it.
memory() {
    strictly 'reuse replace beside fork child' 2 --mca btl_openib_read_threshold 16k "${@:2}"
    expect_count 2 "^rank [01] registered $1 times$"
}

# The ring is kept open by never sleeping.
one_request_a_send() {
    strictly 'counted tail sizes window' 2 --mca pml_ob1_sleep_after 100 --mca pml_ob1_crowded_sleep_after 100 "$@"
    expect_count 2 '^strict: 500 doorbells, 500 work requests, 1[56] signalled, 0 receives, 0 allocations$' "$STDERR"
    expect_count 2 '^rank [01] made [1-9][0-9]* writes'
    expect_error '^strict: closed, after [1-9][0-9]* relaxed'
}

# limited_device KIND
limited_device() {
    strictly 'storm flood window' 4 -x "STRICT_DEVICE=$1" "${@:2}"
}

copies_without_registration() {
    strictly 'large window' 2 -x STRICT_QUIRK=no-memory
    expect_output '^rank 1 made [0-9]+ writes and [0-9]{3,} bounces$'
}

# portable_cases MANAGER [OPTION...]
portable_cases() {
    local options=(--mca btl_openib_cpc_include "$@")
    check "$1: collectives are right at 5 ranks" collectives 5 "${options[@]}"
    check "$1: first contact of all with all, and a flood" strictly 'threads everyone flood' 4 \
        --mca btl_openib_receive_queues S,100,32:P,500,4:S,2048,32 "${options[@]}"
    check "$1: every size arrives, and windows work" strictly 'sizes short large window' 2 "${options[@]}"
    check "$1: the cache follows every change of memory" memory 1 "${options[@]}"
}

# profile_cases PROFILE MANAGER
profile_cases() {
    local settings=("STRICT_DEVICE=$1" "cpc_include=$2")
    RIG_LABEL=" [$1]$RIG_LABEL" portable_cases "$2" -x "STRICT_DEVICE=$1"
    check "$1: idle connections close" closes_idle "${settings[@]}"
    check "$1: rings move" moves_rings "${settings[@]}"
}
