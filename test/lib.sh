# shellcheck shell=bash
# Sourced by every test/*/NAME.test. A file defines functions and then names its cases:
#
#     hello() {
#         run mpirun -n "$1" hostname
#         expect_status 0
#         expect_count "$1" "^$(hostname)$"
#     }
#     check 'two ranks start' hello 2
#     slow 'many ranks start' hello 64
#
# A case runs in a subshell under `set -e`, in an empty directory of its own. What it prints is
# shown only if it fails. Results are the lines "PASS name", "FAIL name" and "SKIP name: reason".

set -u
TEST_FILE=$(readlink -f "$0")
SRC=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
BUILD=$(readlink -m "${WEFT_BUILD:-$SRC/build}")
PREFIX=$BUILD/install
export WEFT_BUILD=$BUILD PATH=$PREFIX/bin:$PATH LC_ALL=C
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

readonly SKIP_STATUS=77
RIG_AWAITED=${WEFT_TEST_RIG:-} RIG_CALLS=0 RIG_LABEL=

is_full() { [ -n "${WEFT_TEST_FULL:-}" ]; }

# check NAME COMMAND...: one case.
check() {
    local name=$1 began=${EPOCHREALTIME/./} result tenths
    shift
    name+=$RIG_LABEL
    [[ -z $RIG_AWAITED && $name =~ ${WEFT_TEST_CASES:-.} ]] || return 0
    CASE_DIR=$(mktemp -d "${TMPDIR:-/tmp}/weft-case.XXXXXX") || exit
    STDOUT=$CASE_DIR/stdout STDERR=$CASE_DIR/stderr
    mkdir "$CASE_DIR/work"
    echo "$name" >"$CASE_DIR/name"
    (
        set -eE
        trap 'echo "status $? at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
        trap end_case EXIT
        cd "$CASE_DIR/work"
        "$@"
    ) </dev/null >"$CASE_DIR/log" 2>&1
    result=$?
    tenths=$(((${EPOCHREALTIME/./} - began) / 100000))
    if [ $result = 0 ]; then
        echo "PASS $name ($((tenths / 10)).$((tenths % 10)) s)"
        [ -z "${WEFT_TEST_VERBOSE:-}" ] || show_case
    elif [ $result = $SKIP_STATUS ] && [ -s "$CASE_DIR/skipped" ]; then
        echo "SKIP $name: $(<"$CASE_DIR/skipped")"
    else
        echo "FAIL $name ($((tenths / 10)).$((tenths % 10)) s, load $(cut -d ' ' -f 1 /proc/loadavg))"
        show_case
    fi
    rm -rf "$CASE_DIR"
}

# slow NAME COMMAND...: a case that exists only under --full.
slow() { if is_full; then check "$@"; fi; }

# at_exit COMMAND...: runs when the case ends, however it ends; last registered, first run.
EXIT_COMMANDS=
at_exit() { EXIT_COMMANDS="$(printf '%q ' "$@"); $EXIT_COMMANDS"; }

end_case() {
    local job
    set +e
    trap - ERR
    eval "$EXIT_COMMANDS"
    for job in $(jobs -pr); do kill -KILL "$job" 2>/dev/null; done
}

# Of a long output, the beginning (where the first cause is) and the end.
show_case() {
    local file
    for file in command stdout stderr log; do
        [ -s "$CASE_DIR/$file" ] || continue
        awk -v prefix="    $file| " '
            NR <= 40 { print prefix substr($0, 1, 400); next }
                     { last[NR % 40] = substr($0, 1, 400) }
            END      { if (NR > 80) print prefix "... " NR - 80 " lines ..."
                       for (i = NR > 80 ? NR - 39 : 41; i <= NR; i++) print prefix last[i % 40] }' "$CASE_DIR/$file"
    done
}

# fail MESSAGE: ends the case, and names the lines of the test that led here.
fail() {
    local depth places=''
    for ((depth = 1; depth < ${#BASH_SOURCE[@]}; depth++)); do
        [[ ${BASH_SOURCE[depth]} == */lib.sh ]] || places+=" ${BASH_SOURCE[depth]##*/}:${BASH_LINENO[depth - 1]}"
    done
    echo "$* (at$places)" >&2
    exit 1
}

# skip REASON: ends the case; outside a case, the whole file.
skip() {
    if [ -d "${CASE_DIR:-}" ]; then
        echo "$*" >"$CASE_DIR/skipped"
        exit $SKIP_STATUS
    fi
    echo "SKIP ${TEST_FILE##*/}: $*"
    exit 0
}

# need PROGRAM...: skips unless all are on PATH.
need() {
    local program
    for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

# from_conda VARIABLE NAME: sets the variable to that prefix of test/rig/conda, or skips. A rig has no
# network, so a file calls `test/rig/conda NAME` before it enters one.
from_conda() {
    local answer
    answer=$("$SRC/test/rig/conda" "$2" 2>&1) || skip "${answer##*$'\n'}"
    printf -v "$1" %s "${answer##*$'\n'}"
}

# run PROGRAM...: keeps its status in $status and its output in the files $STDOUT and $STDERR.
# A program that outlasts $RUN_TIMEOUT seconds (120) fails the case.
run() {
    printf '%s\n' "${*@Q}" >"$CASE_DIR/command"
    local began=$SECONDS limit=${RUN_TIMEOUT:-120} signal=TERM
    status=0
    if declare -F "$1" >/dev/null; then
        "$@" >"$STDOUT" 2>"$STDERR" || status=$?
        return
    fi
    # On this signal mpirun says what each rank is waiting for.
    [ "${1##*/}" != mpirun ] || signal=QUIT
    timeout --foreground -s $signal -k 5 "$limit" "$@" >"$STDOUT" 2>"$STDERR" || status=$?
    if [[ $status =~ ^(124|137)$ ]] && ((SECONDS - began >= limit)); then
        fail "still running after $limit s"
    fi
}

# succeeds PROGRAM...: run, expecting status 0.
succeeds() {
    run "$@"
    expect_status 0
}

# Patterns are extended regular expressions, matched line by line.
expect_status() { [ "$status" = "$1" ] || fail "expected status $1, got $status"; }
expect_failure() { [ "$status" != 0 ] || fail "expected a failure, got status 0"; }
expect_output() { grep -Eq -- "$1" "$STDOUT" || fail "standard output lacks /$1/"; }
expect_error() { grep -Eq -- "$1" "$STDERR" || fail "standard error lacks /$1/"; }
expect_no_output() { ! grep -Eq -- "${1:-.}" "$STDOUT" || fail "standard output has /${1:-.}/"; }
expect_no_error() { ! grep -Eq -- "${1:-.}" "$STDERR" || fail "standard error has /${1:-.}/"; }

# expect_equal ACTUAL EXPECTED
expect_equal() { [ "$1" = "$2" ] || fail "expected '$2', got '$1'"; }

# expect_count N PATTERN [FILE]: exactly N lines of standard output, or of FILE, match.
expect_count() {
    local found
    found=$(grep -Ec -- "$2" "${3:-$STDOUT}") || true
    [ "$found" = "$1" ] || fail "expected $1 lines with /$2/, found $found"
}

# wait_until SECONDS COMMAND...: repeats the command until it succeeds.
wait_until() {
    local limit=$1 end=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS <= end)) || fail "not true after $limit s: $*"
        sleep 0.05
    done
}

# is_gone PID: the process has ended, whether or not it has been reaped.
is_gone() { ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# sanitized tsan|asan [MAKE-TARGET...]: builds the targets (default: install) with a sanitizer and
# prints that build directory. A program with a finding fails. Not for use inside the guest.
sanitized() { "$SRC/contrib/sanitize" "$@"; }
export TSAN_OPTIONS=${TSAN_OPTIONS:-halt_on_error=1}
export LSAN_OPTIONS=${LSAN_OPTIONS:-suppressions=$SRC/test/lsan.supp:print_suppressions=0}

# in_guest [OPTION...] [-- FUNCTION [ARGUMENT...]]
# on_hosts N [OPTION...] [-- FUNCTION [ARGUMENT...]]
# Runs the cases that the function names, or else the rest of the file, in one boot of
# test/rig/guest or on one cluster of test/rig/hosts. Call these outside any case.
in_guest() { in_rig guest "$@"; }
on_hosts() { in_rig hosts "$@"; }

# The rig runs this file again, which passes over all cases until it reaches the same call.
in_rig() {
    local rig=$1 options=() errors result
    shift
    while [ $# -gt 0 ] && [ "$1" != -- ]; do options+=("$1") && shift; done
    RIG_CALLS=$((RIG_CALLS + 1))
    if [ -n "${WEFT_TEST_ONE_HOST:-}" ]; then
        [ $# -gt 0 ] || exit 0
        return 0
    fi
    if [ -n "${WEFT_TEST_RIG:-}" ]; then
        [ "$RIG_AWAITED" = $RIG_CALLS ] || return 0
        RIG_AWAITED='' RIG_LABEL=" [$rig${options[*]/#/ }]"
        RIG_LABEL=${RIG_LABEL//  / }
        [ $# -gt 0 ] || return 0
        "${@:2}"
        exit 0
    fi
    errors=$(mktemp)
    WEFT_TEST_RIG=$RIG_CALLS "$SRC/test/rig/$rig" "${options[@]}" bash "$TEST_FILE" 2>"$errors"
    result=$?
    if [ $result = $SKIP_STATUS ]; then
        echo "SKIP $rig ${options[*]}: $(tail -n 1 "$errors")"
    elif [ $result != 0 ]; then
        echo "FAIL $rig ${options[*]}: ended with status $result"
        sed 's/^/    /' "$errors"
    fi
    rm -f "$errors"
    [ $# -gt 0 ] || exit 0
}
