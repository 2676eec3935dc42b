nobase_framework_HEADERS += mca/oob/oob.h
libweft_core_a_SOURCES += mca/oob/base/open.c

component_PROGRAMS += mca_oob_tcp.so
mca_oob_tcp_so_SOURCES = mca/oob/tcp/component.c mca/oob/tcp/link.c mca/oob/tcp/link.h \
    mca/oob/tcp/wire.h
mca_oob_tcp_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_oob_tcp_so_LDADD = libweft.so.0 $(EVENT_LIBS)

if HAVE_CMOCKA
# It takes the component's objects, so that the linker can wrap what they call.
check_PROGRAMS += test/unit/oob_tcp
test_unit_oob_tcp_SOURCES = test/unit/oob_tcp.c $(SOCKET_FAULTS_FILES)
test_unit_oob_tcp_LDFLAGS = $(SOCKET_FAULTS) -Wl,--wrap=handshake_step
test_unit_oob_tcp_LDADD = $(mca_oob_tcp_so_OBJECTS) $(NET_TEST_LIBS)
test_unit_oob_tcp_DEPENDENCIES = $(mca_oob_tcp_so_OBJECTS) libweft_core.a
endif
