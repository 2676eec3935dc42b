component_LTLIBRARIES += mca_btl_tcp.la
mca_btl_tcp_la_SOURCES = mca/btl/tcp/component.c mca/btl/tcp/connect.c mca/btl/tcp/progress.c \
    mca/btl/tcp/receive.c mca/btl/tcp/send.c mca/btl/tcp/stage.c mca/btl/tcp/tcp.h \
    mca/btl/tcp/wire.h
mca_btl_tcp_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_tcp_la_LIBADD = libweft.la $(EVENT_LIBS)
