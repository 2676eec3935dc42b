# shellcheck shell=bash
# What the tests of debugging and profiling share. Their programs plant faults, on marked lines.
# shellcheck source=test/runtime/jobs.sh
. "$(dirname "${BASH_SOURCE[0]}")/../runtime/jobs.sh"

HERE=$SRC/test/debug
export TERM=dumb WEFT_MCA_hwloc_base_binding_policy=none WEFT_MCA_pml_ob1_crowded_sleep_after=0.0002

# build FILE [COMPILER...]: makes ./program of a file here, as a user would.
build() {
    local compiler=("${@:2}")
    [ $# -gt 1 ] || compiler=(mpicc)
    succeeds "${compiler[@]}" -g -O0 -w -D_GNU_SOURCE -I"$SRC" -o program "$HERE/$1" -pthread
}

# place FILE MARK: FILE:LINE, for the line with that comment.
place() { echo "$1:$(grep -nE "(/\* $2 \*/|! $2)\$" "$HERE/$1" | cut -d : -f 1)"; }

need_names() { [ -x "$PREFIX/lib/weft/weft_stack" ] || skip 'Weft was built without elfutils'; }

# holds FILE EXPRESSION...: each is true in Python, of the JSON in `d`.
holds() {
    need python3
    python3 - "$@" <<'PYTHON'
import json, sys
d = json.load(open(sys.argv[1], encoding="utf-8"))
def one(items, **keys):
    found, = [each for each in items if all(each.get(key) == keys[key] for key in keys)]
    return found
for expression in sys.argv[2:]:
    assert eval(f"({expression})"), expression
PYTHON
}
