# shellcheck shell=bash
# What the tests of mpirun's front end share. Source it in place of test/lib.sh.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

export MPI_JOB=$BUILD/test/runtime/mpi_job
HERE=$(hostname)

# The settings and the allocation of whoever runs the tests stay out. Each case's own directory is
# its home and holds its site files.
unset "${!WEFT_MCA_@}" "${!OMPI_MCA_@}" "${!PRTE_MCA_@}" "${!SLURM_@}" "${!PBS_@}" "${!HWLOC_@}" \
    "${!LSB_@}" "${!LSF_@}" PE_HOSTFILE JOB_ID \
    MPIEXEC_TIMEOUT OMPI_ALLOW_RUN_AS_ROOT OMPI_ALLOW_RUN_AS_ROOT_CONFIRM
export HOME=. WEFT_SYSCONFDIR=.

# 2 sockets, 4 NUMA nodes, 8 cores and 16 hardware threads; core K has CPUs 2K and 2K+1.
made_up_machine() { export HWLOC_SYNTHETIC='package:2 l3:1 numa:2 l2:2 core:1 pu:2'; }

# The host of each rank in a map, with "here" for this one.
hosts_in_map() {
    awk -v here="$HERE" '/^host / { host = $2 == here ? "here" : $2 }
        /^  rank / { on[$2 + 0] = host; ranks++ }
        END { for (i = 0; i < ranks; i++) printf "%s%s", i ? " " : "", on[i] }' "$STDOUT"
}

# maps 'HOST...' ARGUMENT...: a dry run puts the ranks on these hosts.
maps() {
    succeeds mpirun --dry-run "${@:2}"
    expect_equal "$(hosts_in_map)" "$1"
}

# refuses PATTERN ARGUMENT...: a dry run ends with status 1 and one message.
refuses() {
    run mpirun --dry-run "${@:2}"
    expect_refusal "$1"
}

expect_refusal() {
    expect_status 1
    expect_no_output
    expect_count 1 '' "$STDERR"
    expect_error "^mpirun: .*$1"
}

# expect_lines LINE...: standard output has just these, in any order.
expect_lines() { expect_equal "$(sort "$STDOUT")" "$(printf '%s\n' "$@" | sort)"; }

# in_each_saved_form FILE COMMAND...: runs the command with the file as various editors save it.
in_each_saved_form() {
    local file=$1 form
    cp "$file" plain
    for form in plain crlf cr bom utf16le utf16be no-last-newline tabs padded no-break-spaces; do
        echo "saved as: $form"
        case $form in
        plain) cat plain ;;
        crlf) sed 's/$/\r/' plain ;;
        cr) tr '\n' '\r' <plain ;;
        bom) printf '\xef\xbb\xbf' && cat plain ;;
        utf16le) printf '\xff\xfe' && sed 's/$/\r/' plain | iconv -f UTF-8 -t UTF-16LE ;;
        utf16be) printf '\xfe\xff' && iconv -f UTF-8 -t UTF-16BE plain ;;
        no-last-newline) printf '%s\n# the end' "$(<plain)" ;;
        tabs) tr ' ' '\t' <plain ;;
        padded) sed 's/.*/\n  &  \n/' plain ;;
        no-break-spaces) sed 's/ /\xc2\xa0/g' plain ;;
        esac >"$file"
        "${@:2}"
    done
}
