nobase_framework_HEADERS += opal/topology/topology.h
libweft_core_a_SOURCES += opal/topology/topology.c

if HAVE_CMOCKA
check_PROGRAMS += test/unit/topology
test_unit_topology_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif
