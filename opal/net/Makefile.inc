nobase_framework_HEADERS += opal/net/connector.h opal/net/contact.h opal/net/interfaces.h \
    opal/net/socket.h opal/net/station.h
libweft_core_la_SOURCES += opal/net/acceptor.c opal/net/acceptor.h opal/net/connector.c \
    opal/net/contact.c opal/net/exchange.c opal/net/exchange.h opal/net/handshake.c \
    opal/net/handshake.h opal/net/interfaces.c opal/net/socket.c opal/net/station.c
