nobase_framework_HEADERS += opal/topology/topology.h
libweft_core_la_SOURCES += opal/topology/topology.c

if HAVE_CMOCKA
check_PROGRAMS += test/unit/topology
test_unit_topology_LDADD = libweft_core.la $(CMOCKA_LIBS)
endif
