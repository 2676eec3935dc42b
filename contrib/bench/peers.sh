# shellcheck shell=bash disable=SC2034,SC2154 # shares its variables with compare
# The libraries that compare runs, and the command line that gets the best from each.

contenders=()
declare -A kind_of launcher_of bench_of osu_of

add_contender() {
    contenders+=("$1")
    kind_of[$1]=$2 launcher_of[$1]=$3 bench_of[$1]=$4 osu_of[$1]=$5
}

# add_peer NAME MPIRUN [MPICC [OSU-DIR]]
add_peer() {
    local name=$1 launcher wrapper=${3:-} osu=${4:-} bench=$work/weft_bench-$1 version kind
    launcher=$(command -v "$2") || die "$2 was not found"
    launcher=$(realpath -s "$launcher")
    version=$(I_MPI_ROOT=${launcher%/bin/*} PATH=${launcher%/*}:$PATH "$launcher" --version 2>&1)
    case $version in
    *Weft*) return ;;
    *'Open MPI'* | *OpenRTE*) kind=openmpi ;;
    *'Intel(R) MPI'*) kind=intel ;;
    *HYDRA*) kind=mpich ;;
    *) die "$launcher is not from Open MPI, MPICH or Intel MPI" ;;
    esac
    [ -n "$wrapper" ] || wrapper=${launcher%/*}/$(sed -E 's/^mpi(run|exec)/mpicc/' <<<"${launcher##*/}")
    [[ -z $osu_dir || -d $osu ]] || die "with --osu, give $name its own OSU programs: --peer $name=$2,MPICC,DIR"
    OMPI_CC=cc MPICH_CC=cc I_MPI_CC=cc "$wrapper" -O2 -w -pthread -I"$SRC" -o "$bench" \
        "$SRC"/ompi/tools/weft_bench/*.c || die "$wrapper cannot build weft_bench"
    version=$(grep -Eom 1 '[0-9]+(\.[0-9]+)+' <<<"$version" | head -n 1)
    echo "$name: $kind $version, $launcher"
    add_contender "$name" $kind "$launcher" "$bench" "$osu"
    [ $kind = openmpi ] || return 0
    version=$("${launcher%/*}/ompi_info" --parsable 2>/dev/null)
    [[ $version != *mca:pml:ucx:* ]] || add_contender "$name+ucx" openmpi-ucx "$launcher" "$bench" "$osu"
    [[ $version != *mca:coll:xhc:* ]] || add_contender "$name+xhc" openmpi-xhc "$launcher" "$bench" "$osu"
    [[ $version != *mca:io:romio* ]] || add_contender "$name+romio" openmpi-romio "$launcher" "$bench" "$osu"
}

add_peers_on_path() {
    local launcher real index=0
    local -A seen
    while read -r launcher; do
        real=$(readlink -f "$launcher")
        [ -z "${seen[$real]:-}" ] || continue
        seen[$real]=1
        case $launcher in
        *mpirun.*) add_peer "${launcher##*.}" "$launcher" ;;
        *) add_peer "peer$((++index))" "$launcher" ;;
        esac
    done < <(type -aP mpirun.openmpi mpirun.mpich mpirun)
}

# These read the cell's $suite, $setting, $ranks and $benchmark, and extend $environment and $options.
# They fail for a cell that the library sits out.

open_mpi_style_options() {
    case $setting in
    tcp) options+=(--mca btl 'self,tcp' --mca btl_tcp_if_include lo) ;;
    hosts)
        options+=(--host 'n1:2,n2:2,n3:2,n4:2' --bind-to none --mca mpi_yield_when_idle 1
            --mca plm_rsh_agent "$AGENT")
        ;;
    esac
}

weft_options() {
    environment+=("LD_LIBRARY_PATH=$weft_libdir")
    options+=(-x LD_LIBRARY_PATH "${weft_arguments[@]}")
    open_mpi_style_options
}

openmpi_options() {
    local kind=$1
    options+=(--allow-run-as-root --oversubscribe -x UCX_MEM_EVENTS)
    open_mpi_style_options
    if ((ranks != 2)) || [ "$setting" = twice ]; then
        [ "$setting" = hosts ] || options+=(--bind-to none --mca mpi_yield_when_idle 1)
    else
        options+=(--bind-to core)
    fi
    case $kind:$suite in
    openmpi:io) options+=(--mca io ompio) ;;
    openmpi-romio:io) options+=(--mca io ^ompio) ;;
    *:io | openmpi-romio:*) return 1 ;;
    esac
    case $kind:$setting:$benchmark in
    openmpi-*:hosts:* | openmpi-*:launch:* | openmpi-*:*:memory_*) return 1 ;;
    openmpi-ucx:*) options+=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any) ;;
    openmpi-xhc:tcp:*) return 1 ;;
    openmpi-xhc:*:barrier | openmpi-xhc:*:bcast | openmpi-xhc:*:reduce | openmpi-xhc:*:allreduce)
        options+=(--mca pml ob1 --mca btl 'self,vader' --mca coll_xhc_priority 100)
        ;;
    openmpi-xhc:*) return 1 ;;
    *:tcp:*) options+=(--mca pml ob1 --mca osc ^ucx) ;; # Debian also leaves out osc/pt2pt
    *:hosts:*) options+=(--mca pml ob1 --mca btl 'self,vader,tcp' --mca plm_rsh_no_tree_spawn 1) ;;
    *) options+=(--mca pml ob1 --mca btl 'self,vader') ;;
    esac
}

mpich_options() {
    [ "$setting" != hosts ] || return 1
    environment+=("LD_LIBRARY_PATH=${1%/bin/*}/lib") # not every wrapper embeds a run path
    [ "$setting" != tcp ] || environment+=(MPIR_CVAR_NOLOCAL=1)
    ((ranks != 2)) || options+=(-bind-to core)
}

intel_options() {
    local root=${1%/bin/*}
    [[ $setting != @(hosts|tcp) ]] || return 1
    environment+=("I_MPI_ROOT=$root" I_MPI_FABRICS=shm "LD_LIBRARY_PATH=$root/lib:$root/lib/release"
        "PATH=$root/bin:$PATH")
}

# launch_command CONTENDER: sets $command to all that comes before the program.
launch_command() {
    local kind=${kind_of[$1]} launcher=${launcher_of[$1]} options=()
    # With its memory hooks on, UCX can spin for 400 ms while it loads.
    local environment=(UCX_MEM_EVENTS=no 'UCX_TLS=sm,self')
    [ "$setting" != tcp ] || environment+=('UCX_TLS=tcp,self' UCX_NET_DEVICES=lo)
    case $kind in
    weft) weft_options ;;
    openmpi*) openmpi_options "$kind" ;;
    mpich) mpich_options "$launcher" ;;
    intel) intel_options "$launcher" ;;
    esac || return
    command=(env "${environment[@]}" "$launcher" -n "$ranks" "${options[@]}")
    [[ $setting != @(crowded|twice) ]] || command=(taskset -c "$cpus" "${command[@]}")
}
