# shellcheck shell=bash
# Sourced by the tests that build Weft in another way, and run other tests on that build.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

RUN_TIMEOUT=1800
# Words to put before each command.
INSIDE=()

# builds FOLDER CONFIGURE-ARGUMENT...: under the build directory, with warnings as errors.
# CFLAGS and FCFLAGS in the environment count.
builds() {
    local folder=$BUILD/$1 target
    mkdir -p "$folder"
    [ -f "$folder/Makefile" ] || succeeds "${INSIDE[@]}" env -C "$folder" "$SRC/configure" \
        --prefix="$folder/install" --libdir="$folder/install/lib" --enable-werror --disable-java "${@:2}"
    for target in all test-programs install; do
        succeeds "${INSIDE[@]}" make -s -C "$folder" -j"$(nproc)" $target
    done
}

# pass FOLDER TEST/RUN-ARGUMENT...
pass() {
    succeeds "${INSIDE[@]}" env -u WEFT_TEST_FULL -u WEFT_TEST_CASES -u WEFT_TEST_VERBOSE -u RUN_TIMEOUT \
        WEFT_RIG_CACHE="${WEFT_RIG_CACHE:-$BUILD/rig}" "$SRC/test/run" --build "$BUILD/$1" --jobs 2 "${@:2}"
    expect_output '^[1-9][0-9]* passed, 0 failed'
    tail -n 1 "$STDOUT"
}
