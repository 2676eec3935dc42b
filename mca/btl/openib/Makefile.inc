if HAVE_VERBS
component_LTLIBRARIES += mca_btl_openib.la
mca_btl_openib_la_SOURCES = mca/btl/openib/address.c mca/btl/openib/address.h \
    mca/btl/openib/component.c mca/btl/openib/diagnose.c mca/btl/openib/endpoint.c \
    mca/btl/openib/lane.c mca/btl/openib/openib.h mca/btl/openib/ports.c mca/btl/openib/ports.h \
    mca/btl/openib/progress.c mca/btl/openib/queues.c mca/btl/openib/queues.h \
    mca/btl/openib/rail.c mca/btl/openib/rdmacm.c mca/btl/openib/rdmacm_protocol.h \
    mca/btl/openib/send.c mca/btl/openib/settings.c mca/btl/openib/settings.h \
    mca/btl/openib/tickets.h mca/btl/openib/transfer.c mca/btl/openib/udcm.c \
    mca/btl/openib/udcm_protocol.c mca/btl/openib/udcm_protocol.h
mca_btl_openib_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_openib_la_LIBADD = libweft.la $(VERBS_LIBS) $(EVENT_LIBS)
AM_CPPFLAGS += $(VERBS_CFLAGS)

check_PROGRAMS += test/rdma/traffic
test_rdma_traffic_SOURCES = test/rdma/memory.c test/rdma/traffic.c test/rdma/traffic.h
test_rdma_traffic_LDADD = libmpi_abi.la
test_rdma_traffic_LDFLAGS = -no-install

check_LTLIBRARIES += test/rdma/strict.la
test_rdma_strict_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
test_rdma_strict_la_LIBADD = -ldl

# The parts that can be tested without a device.
check_LTLIBRARIES += test/unit/libopenib.la
test_unit_libopenib_la_SOURCES = mca/btl/openib/address.c mca/btl/openib/ports.c \
    mca/btl/openib/queues.c mca/btl/openib/rail.c mca/btl/openib/settings.c \
    mca/btl/openib/udcm_protocol.c
test_unit_libopenib_la_LIBADD = $(VERBS_LIBS)

check_PROGRAMS += test/fuzz/openib_address test/fuzz/rdmacm_note test/fuzz/receive_queues \
    test/fuzz/udcm
test_fuzz_openib_address_LDADD = test/unit/libopenib.la $(FUZZ_LIBS)
test_fuzz_rdmacm_note_LDADD = test/unit/libopenib.la $(FUZZ_LIBS)
test_fuzz_receive_queues_LDADD = test/unit/libopenib.la $(FUZZ_LIBS)
test_fuzz_udcm_LDADD = test/unit/libopenib.la $(FUZZ_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += test/unit/openib test/unit/udcm
test_unit_openib_LDFLAGS = -Wl,--wrap=ibv_resize_cq
test_unit_openib_LDADD = test/unit/libopenib.la libweft_core.la $(CMOCKA_LIBS)
test_unit_udcm_LDADD = test/unit/libopenib.la libweft_core.la $(CMOCKA_LIBS)
endif
endif
