# shellcheck shell=bash
# Compares our mpi.h with the header that is each function's argument.

constants_agree() {
    local other=$1
    {
        cc -E -dM "$other" | awk '$2 ~ /^MPI_[A-Z0-9_]+$/ && NF > 2 { print $2 }'
        cc -E -P "$other" | grep -Eo '\bMPI_[A-Z0-9_]+ *=' | tr -d ' ='
    } | grep -Evx 'MPI_(SOURCE|TAG|ERROR)' | sort -u >names
    [ "$(wc -l <names)" -gt 300 ] || fail "found too few constants in $other"
    {
        printf '#include <stddef.h>\n#include <stdio.h>\n'
        printf '#define SHOW(x) printf("%%s %%lld\\n", #x, (long long)(intptr_t)(x));\nint main(void) {\n'
        sed 's/.*/SHOW(&)/' names
        printf 'SHOW(sizeof(MPI_%s))\n' Status Aint Count Offset Comm
        printf 'SHOW(offsetof(MPI_Status, MPI_%s))\n' SOURCE TAG ERROR
        echo '}'
    } >show.c
    succeeds cc -include "$other" -o theirs show.c
    succeeds cc -include "$PREFIX/include/mpi.h" -o ours show.c
    diff <(./theirs) <(./ours)
}

# C lets a function be declared twice only with the same type.
signatures_agree() {
    local other=$1
    cc -E -P "$other" | tr '\n;' ' \n' | sed 's/__attribute__((visibility("default")))//' |
        grep -E '^ *(int|double|MPI_[A-Za-z]+) +P?MPI_[A-Za-z0-9_]+ *\(' | sed 's/$/;/' >again.c
    [ "$(wc -l <again.c)" -gt 1000 ] || fail "found too few functions in $other"
    succeeds cc -fsyntax-only -Werror=incompatible-pointer-types -include "$PREFIX/include/mpi.h" again.c
}
