nobase_framework_HEADERS += opal/topology/topology.h
libweft_core_la_SOURCES += opal/topology/topology.c
