nobase_framework_HEADERS += opal/net/connector.h opal/net/contact.h opal/net/interfaces.h \
    opal/net/socket.h opal/net/tcp_connector.h
libweft_core_a_SOURCES += opal/net/acceptor.c opal/net/acceptor.h opal/net/connector.c \
    opal/net/contact.c opal/net/exchange.c opal/net/exchange.h opal/net/handshake.c \
    opal/net/handshake.h opal/net/interfaces.c opal/net/socket.c opal/net/tcp_connector.c

EXTRA_DIST += test/model/handshake.pml

if HAVE_CMOCKA
NET_TEST_LIBS = $(CORE_LIBS) $(CMOCKA_LIBS)
SOCKET_FAULTS = -Wl,--wrap=send,--wrap=recv,--wrap=sendmsg
SOCKET_FAULTS_FILES = test/unit/socket_faults.c test/unit/socket_faults.h

check_PROGRAMS += test/unit/handshake
test_unit_handshake_SOURCES = test/unit/handshake.c test/unit/handshake_variants.h
test_unit_handshake_LDADD = $(NET_TEST_LIBS)

check_PROGRAMS += test/unit/connector
test_unit_connector_SOURCES = test/unit/connector.c $(SOCKET_FAULTS_FILES)
test_unit_connector_LDFLAGS = $(SOCKET_FAULTS)
test_unit_connector_LDADD = $(NET_TEST_LIBS)

check_PROGRAMS += test/unit/interfaces
test_unit_interfaces_SOURCES = test/unit/interfaces.c
test_unit_interfaces_LDADD = $(NET_TEST_LIBS)
endif
