nobase_framework_HEADERS += mca/oob/oob.h
libweft_core_la_SOURCES += mca/oob/base/open.c

component_LTLIBRARIES += mca_oob_tcp.la
mca_oob_tcp_la_SOURCES = mca/oob/tcp/component.c mca/oob/tcp/link.c mca/oob/tcp/link.h \
    mca/oob/tcp/wire.h
mca_oob_tcp_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_oob_tcp_la_LIBADD = libweft.la $(EVENT_LIBS)
