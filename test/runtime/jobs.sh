# shellcheck shell=bash
# What the launcher's tests share. Source it in place of test/lib.sh.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

export PMIX_JOB=$BUILD/test/runtime/pmix_job MPI_JOB=$BUILD/test/runtime/mpi_job
export WEFT_MCA_rmaps_base_oversubscribe=1
[ -z "${AGENT:-}" ] || export WEFT_MCA_plm_rsh_agent=$AGENT

# start PROGRAM...: like run, but in the background; $launcher is its process id.
start() {
    printf '%s\n' "${*@Q}" >"$CASE_DIR/command"
    : >"$STDOUT"
    "$@" >"$STDOUT" 2>"$STDERR" &
    launcher=$!
}

# finish_within SECONDS: waits for what was started, and sets $status.
finish_within() {
    wait_until "$1" is_gone "$launcher"
    status=0
    wait "$launcher" || status=$?
}

finish() { finish_within 60; }

has_lines() { [ "$(grep -Ec -- "$2" "${3:-$STDOUT}")" -ge "$1" ]; }

has_lines_or_ended() { is_gone "$launcher" || has_lines "$@"; }

# await_lines N PATTERN [FILE]
await_lines() {
    wait_until 120 has_lines_or_ended "$@"
    has_lines "$@" || fail "the job ended without $1 lines with /$2/"
}

# field N PATTERN: that field of each line of standard output that matches.
field() { awk -v n="$1" "/$2/"' { print $n }' "$STDOUT"; }

all_gone() {
    local process
    for process; do is_gone "$process" || return 1; done
}

is_stopped() { grep -q '^State:[[:space:]]*T' "/proc/$1/status"; }

# Only for test hosts, whose processes are all the test's own.
nothing_is_left() {
    ! grep -Eqs '^[0-9]+ \((mpirun|orted|weft-guardian|(lt-)?(pmix|mpi)_job)\) [^Z]' /proc/[0-9]*/stat
}

# expect_cause PATTERN: mpirun gave one message, which matches.
expect_cause() {
    expect_count 1 '^mpirun: ' "$STDERR"
    expect_error "^mpirun: .*$1"
}

# joins_through_pmi LAUNCHER...: which starts four ranks.
joins_through_pmi() {
    succeeds "$@" weft_bench --validate --sizes '8,64k' collectives
    expect_output '^all results are correct'
    succeeds "$@" "$PMIX_JOB" within
    succeeds "$@" "$BUILD/test/mpi/lifecycle" sessions
    succeeds "$@" "$BUILD/test/mpi/sessions" one_has_a_session_before_the_world
    expect_no_error
}

# hosts_up_to N [SLOTS]: n1:SLOTS,...,nN:SLOTS
hosts_up_to() { seq -s , -f "n%g:${2:-1}" "$1"; }

# make_script NAME: makes an executable shell script of standard input.
make_script() {
    { echo '#!/bin/bash' && cat; } >"$1"
    chmod +x "$1"
}

# firewall HOST -4|-6 SELECTOR...: those of the test host's packets vanish, until the case ends.
# Select its answers: a host that cannot send a request is told so, unlike one behind a firewall.
firewall() {
    ip -n "$1" "$2" rule add "${@:3}" blackhole
    at_exit ip -n "$1" "$2" rule del "${@:3}" blackhole
}

# within SECONDS COMMAND...: a promised deadline, of which all but a moment is spent waiting.
within() {
    local began=$SECONDS
    "${@:2}"
    ((SECONDS - began <= $1)) || fail "took $((SECONDS - began)) s"
}
