component_PROGRAMS += mca_btl_tcp.so
mca_btl_tcp_so_SOURCES = mca/btl/tcp/component.c mca/btl/tcp/connect.c mca/btl/tcp/liveness.c \
    mca/btl/tcp/nudge.c mca/btl/tcp/progress.c mca/btl/tcp/receive.c mca/btl/tcp/send.c \
    mca/btl/tcp/stage.c mca/btl/tcp/tcp.h mca/btl/tcp/wire.h
mca_btl_tcp_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_tcp_so_LDADD = libweft.so.0 $(EVENT_LIBS)

if HAVE_CMOCKA
# It takes the component's objects, so that the linker can wrap what they call.
check_PROGRAMS += test/unit/btl_tcp
test_unit_btl_tcp_SOURCES = test/unit/btl_tcp.c $(SOCKET_FAULTS_FILES)
test_unit_btl_tcp_LDFLAGS = $(SOCKET_FAULTS)
test_unit_btl_tcp_LDADD = $(mca_btl_tcp_so_OBJECTS) $(NET_TEST_LIBS)
test_unit_btl_tcp_DEPENDENCIES = $(mca_btl_tcp_so_OBJECTS) libweft_core.a
endif
