# shellcheck shell=bash
# Sourced by the long runs of random traffic. Each has a file of its own, so that they run side by side.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
# shellcheck source=test/stress/cases.sh
. "$SRC/test/stress/cases.sh"

is_full || exit 0
