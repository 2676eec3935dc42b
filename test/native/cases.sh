# shellcheck shell=bash
# The cases of weft.h that hold for every BTL, which is their first argument.

on_btl() {
    [ -x "$BUILD/test/native/$2" ] || skip 'cmocka is not installed'
    # The cases count on a large message not fitting into the ring, even once that has grown.
    RUN_TIMEOUT=400 WEFT_MCA_btl=self,$1 WEFT_MCA_btl_sm_wide_ring_size=512k \
        succeeds setarch -R "$BUILD/test/native/$2" "${@:3}"
}

group() {
    on_btl "$1" cases "${@:2}"
    expect_error 'PASSED +\] [1-9]'
}

stranger() { WEFT_MCA_pml_ob1_connect_timeout=1 group "$1" stranger; }

# liveness BTL SECONDS
liveness() { WEFT_MCA_pml_ob1_peer_timeout=$2 group "$1" liveness 'a_stopped*'; }

# random BTL SEED MESSAGES
random() {
    on_btl "$1" random "$2" "$3"
    expect_output '[1-9][0-9]* canceled, [1-9][0-9]* endpoints failed, [1-9][0-9]* children killed'
}

# churn BTL CLIENTS
churn() {
    on_btl "$1" churn "$2"
    expect_output "^$(($2 * 50)) cycles"
}
