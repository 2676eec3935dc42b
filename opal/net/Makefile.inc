nobase_framework_HEADERS += opal/net/connector.h opal/net/socket.h
libweft_core_la_SOURCES += opal/net/acceptor.c opal/net/acceptor.h opal/net/connector.c \
    opal/net/exchange.c opal/net/exchange.h opal/net/handshake.c opal/net/handshake.h \
    opal/net/socket.c
