# shellcheck shell=bash
# Shared by the short runs of random traffic and the long ones.

# traffic TEST/STRESS/RUN-ARGUMENT...
traffic() {
    RUN_TIMEOUT=2000 succeeds "$SRC/test/stress/run" "$@"
    expect_output ': [1-9][0-9]* jobs .* [1-9][0-9]* bytes were right$'
    cat "$STDOUT"
}
