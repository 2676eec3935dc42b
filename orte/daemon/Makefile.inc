# The daemon, which both orted and mpirun contain, and what mpirun adds to it.
noinst_LIBRARIES += liborte_daemon.a
DAEMON_LIBS = $(EVENT_LIBS) $(PMIX_LIBS) $(HWLOC_LIBS)
liborte_daemon_a_SOURCES = orte/daemon/bytes.c orte/daemon/bytes.h orte/daemon/child.c \
    orte/daemon/child.h orte/daemon/client.c orte/daemon/client.h orte/daemon/daemon.c \
    orte/daemon/daemon.h orte/daemon/environment.c orte/daemon/environment.h \
    orte/daemon/exchange.h orte/daemon/feed.c orte/daemon/fence.c orte/daemon/guardian.c \
    orte/daemon/guardian.h orte/daemon/inspect.c orte/daemon/inspect.h orte/daemon/job.c \
    orte/daemon/job.h orte/daemon/modex.c orte/daemon/news.c orte/daemon/news.h \
    orte/daemon/ranks.c orte/daemon/ranks.h orte/daemon/records.c orte/daemon/records.h \
    orte/daemon/replace.c orte/daemon/replace.h orte/daemon/replay.c orte/daemon/replay.h \
    orte/daemon/request.c orte/daemon/request.h orte/daemon/screen.c orte/daemon/screen.h \
    orte/daemon/server.c orte/daemon/server.h orte/daemon/streams.c orte/daemon/streams.h \
    orte/daemon/tree.c orte/daemon/tree.h orte/daemon/upcalls.c orte/daemon/wire.c \
    orte/daemon/wire.h
liborte_daemon_a_SOURCES += orte/head/agents.c orte/head/deadlock.c orte/head/debugger.c \
    orte/head/dynamic.h orte/head/faults.c orte/head/faults.h orte/head/findings.h \
    orte/head/head.h orte/head/hosts.c orte/head/input.c orte/head/inquiry.c orte/head/jobs.c \
    orte/head/launch.c orte/head/output.c orte/head/owner.c orte/head/place.c orte/head/remarks.c \
    orte/head/reports.c orte/head/requests.c orte/head/spawn.c orte/head/writer.c \
    orte/head/writer.h
liborte_daemon_a_SOURCES += orte/profile/advice.c orte/profile/figures.h orte/profile/files.c \
    orte/profile/gather.c orte/profile/profile.h orte/profile/summary.c

# The profile's page, as strings of C.
BUILT_SOURCES += orte/profile/page.inc
CLEANFILES += orte/profile/page.inc
EXTRA_DIST += orte/profile/page.html
orte/profile/page.inc: orte/profile/page.html
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's/[\\"?]/\\&/g; s/.*/"&\\n",/' $< >$@

bin_PROGRAMS += orted
orted_SOURCES = orte/tools/orted/main.c
orted_LDFLAGS = $(PROGRAM_FLAGS)
orted_LDADD = liborte_daemon.a liborte_map.a libweft.so.0 $(DAEMON_LIBS)
dist_man1_MANS += orte/tools/orted/orted.1

check_PROGRAMS += test/runtime/pmix_job test/runtime/mpi_job test/runtime/stranger
test_runtime_stranger_LDADD = $(CORE_LIBS)
test_runtime_pmix_job_LDADD = libweft.so.0 $(PMIX_LIBS)
test_runtime_mpi_job_LDADD = libmpi_abi.so.1
EXTRA_DIST += test/runtime/jobs.sh docs/clusters.md

if HAVE_CMOCKA
check_PROGRAMS += test/unit/orte_wire
test_unit_orte_wire_LDADD = liborte_daemon.a libweft.so.0 $(DAEMON_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/fuzz/orte_wire
test_fuzz_orte_wire_LDADD = liborte_daemon.a $(FUZZ_LIBS)
