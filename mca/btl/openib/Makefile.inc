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
endif
