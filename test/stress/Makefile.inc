check_PROGRAMS += test/stress/traffic
test_stress_traffic_SOURCES = test/stress/collectives.c test/stress/messages.c \
    test/stress/traffic.c test/stress/traffic.h
test_stress_traffic_LDADD = libmpi_abi.la
test_stress_traffic_LDFLAGS = -no-install

# For LD_PRELOAD. libtool makes a shared library only if it is told of a place to install it.
PRELOAD_FLAGS = -module -avoid-version -shared -rpath /nowhere
check_LTLIBRARIES += test/stress/faults.la test/stress/spoiler.la
test_stress_faults_la_LDFLAGS = $(PRELOAD_FLAGS)
test_stress_faults_la_LIBADD = -ldl -lrt
test_stress_spoiler_la_LDFLAGS = $(PRELOAD_FLAGS)
