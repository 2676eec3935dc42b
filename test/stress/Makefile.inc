check_PROGRAMS += test/stress/traffic
test_stress_traffic_SOURCES = test/stress/collectives.c test/stress/messages.c \
    test/stress/traffic.c test/stress/traffic.h
test_stress_traffic_LDADD = libmpi_abi.so.1

# For LD_PRELOAD.
PRELOAD_FLAGS = -shared
check_PROGRAMS += test/stress/faults.so test/stress/spoiler.so
test_stress_faults_so_LDFLAGS = $(PRELOAD_FLAGS)
test_stress_faults_so_LDADD = -ldl -lrt
test_stress_spoiler_so_LDFLAGS = $(PRELOAD_FLAGS)
