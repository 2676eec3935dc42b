component_LTLIBRARIES += mca_btl_tcp.la
mca_btl_tcp_la_SOURCES = mca/btl/tcp/component.c mca/btl/tcp/connect.c mca/btl/tcp/liveness.c \
    mca/btl/tcp/nudge.c mca/btl/tcp/progress.c mca/btl/tcp/receive.c mca/btl/tcp/send.c \
    mca/btl/tcp/stage.c mca/btl/tcp/tcp.h mca/btl/tcp/wire.h
mca_btl_tcp_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_tcp_la_LIBADD = libweft.la $(EVENT_LIBS)

if HAVE_CMOCKA
# It takes the component's objects, so that the linker can wrap what they call.
check_PROGRAMS += test/unit/btl_tcp
test_unit_btl_tcp_SOURCES = test/unit/btl_tcp.c $(SOCKET_FAULTS_FILES)
test_unit_btl_tcp_LDFLAGS = $(SOCKET_FAULTS)
test_unit_btl_tcp_LDADD = $(mca_btl_tcp_la_OBJECTS) $(NET_TEST_LIBS)
test_unit_btl_tcp_DEPENDENCIES = $(mca_btl_tcp_la_OBJECTS) libweft_core.la
endif
