nobase_framework_HEADERS += mca/btl/btl.h
libweft_core_la_SOURCES += mca/btl/base/base.h mca/btl/base/endpoint.c

component_LTLIBRARIES += mca_btl_self.la
mca_btl_self_la_SOURCES = mca/btl/self/self.c
mca_btl_self_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_self_la_LIBADD = libweft.la
