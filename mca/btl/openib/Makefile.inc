if HAVE_VERBS
component_PROGRAMS += mca_btl_openib.so
mca_btl_openib_so_SOURCES = mca/btl/openib/address.c mca/btl/openib/address.h \
    mca/btl/openib/component.c mca/btl/openib/connection.c mca/btl/openib/connection.h \
    mca/btl/openib/cookies.h mca/btl/openib/cq.c mca/btl/openib/cq.h mca/btl/openib/diagnose.c \
    mca/btl/openib/diagnose.h mca/btl/openib/endpoint.c mca/btl/openib/endpoint.h \
    mca/btl/openib/fork.c mca/btl/openib/fork.h mca/btl/openib/frame.h mca/btl/openib/manager.c \
    mca/btl/openib/manager.h mca/btl/openib/memory.c mca/btl/openib/memory.h \
    mca/btl/openib/module.h mca/btl/openib/path.c mca/btl/openib/path.h mca/btl/openib/pool.c \
    mca/btl/openib/pool.h mca/btl/openib/ports.c mca/btl/openib/ports.h mca/btl/openib/post.c \
    mca/btl/openib/post.h mca/btl/openib/progress.c mca/btl/openib/progress.h \
    mca/btl/openib/prove.c mca/btl/openib/prove.h mca/btl/openib/qp.c mca/btl/openib/qp.h \
    mca/btl/openib/queues.c mca/btl/openib/queues.h mca/btl/openib/rail.c mca/btl/openib/rail.h \
    mca/btl/openib/rdmacm.c mca/btl/openib/rdmacm.h mca/btl/openib/rdmacm_accept.c \
    mca/btl/openib/rdmacm_probe.c mca/btl/openib/rdmacm_protocol.h mca/btl/openib/receive.c \
    mca/btl/openib/receive.h mca/btl/openib/ring.c mca/btl/openib/ring.h \
    mca/btl/openib/ring_entry.h mca/btl/openib/route.c mca/btl/openib/route.h \
    mca/btl/openib/send.c mca/btl/openib/send.h mca/btl/openib/settings.c \
    mca/btl/openib/settings.h mca/btl/openib/silence.h mca/btl/openib/transfer.c \
    mca/btl/openib/transfer.h mca/btl/openib/ud.c mca/btl/openib/ud.h mca/btl/openib/udcm.c \
    mca/btl/openib/udcm.h mca/btl/openib/udcm_protocol.c mca/btl/openib/udcm_protocol.h \
    mca/btl/openib/udcm_qps.c mca/btl/openib/upkeep.c mca/btl/openib/upkeep.h
mca_btl_openib_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_openib_so_LDADD = libweft.so.0 $(VERBS_LIBS) $(EVENT_LIBS)
AM_CPPFLAGS += $(VERBS_CFLAGS)

check_PROGRAMS += test/rdma/traffic
test_rdma_traffic_SOURCES = test/rdma/memory.c test/rdma/traffic.c test/rdma/traffic.h
test_rdma_traffic_LDADD = libmpi_abi.so.1

check_PROGRAMS += test/rdma/connections
test_rdma_connections_SOURCES = test/rdma/bare.c test/rdma/bare.h test/rdma/connections.c
test_rdma_connections_LDADD = libweft.so.0

check_PROGRAMS += test/rdma/instructions
test_rdma_instructions_LDADD = libmpi_abi.so.1
test_rdma_instructions_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic

check_PROGRAMS += test/rdma/keys
test_rdma_keys_LDADD = libweft.so.0

check_PROGRAMS += test/rdma/strict.so
test_rdma_strict_so_SOURCES = test/rdma/profiles.c test/rdma/quirks.c \
    test/rdma/strict.c test/rdma/strict.h
test_rdma_strict_so_LDFLAGS = $(PRELOAD_FLAGS)
test_rdma_strict_so_LDADD = -ldl

# The parts that can be tested without a device.
check_LIBRARIES += test/unit/libopenib.a
test_unit_libopenib_a_SOURCES = mca/btl/openib/address.c mca/btl/openib/cq.c \
    mca/btl/openib/ports.c mca/btl/openib/queues.c mca/btl/openib/route.c \
    mca/btl/openib/settings.c mca/btl/openib/udcm_protocol.c
OPENIB_TEST_LIBS = test/unit/libopenib.a $(VERBS_LIBS)

check_PROGRAMS += test/fuzz/openib_address test/fuzz/rdmacm_message test/fuzz/receive_queues \
    test/fuzz/udcm
test_fuzz_openib_address_LDADD = $(OPENIB_TEST_LIBS) $(FUZZ_LIBS)
test_fuzz_rdmacm_message_LDADD = $(OPENIB_TEST_LIBS) $(FUZZ_LIBS)
test_fuzz_receive_queues_LDADD = $(OPENIB_TEST_LIBS) $(FUZZ_LIBS)
test_fuzz_udcm_LDADD = $(OPENIB_TEST_LIBS) $(FUZZ_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += test/unit/openib test/unit/udcm
test_unit_openib_LDFLAGS = -Wl,--wrap=ibv_create_cq,--wrap=ibv_destroy_cq
test_unit_openib_LDADD = $(OPENIB_TEST_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
test_unit_udcm_LDADD = $(OPENIB_TEST_LIBS) $(CORE_LIBS) $(CMOCKA_LIBS)
endif
endif
