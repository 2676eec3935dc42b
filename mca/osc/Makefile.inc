nobase_framework_HEADERS += mca/osc/osc.h mca/osc/shared.h
libweft_core_a_SOURCES += mca/osc/base/apply.c mca/osc/base/guard.c mca/osc/base/lock.c \
    mca/osc/base/rank_map.c mca/osc/base/window.c

component_PROGRAMS += mca_osc_sm.so mca_osc_rdma.so

mca_osc_sm_so_SOURCES = mca/osc/sm/lock.c mca/osc/sm/sm.c mca/osc/sm/sm.h mca/osc/sm/sync.c
mca_osc_sm_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_osc_sm_so_LDADD = libweft.so.0

mca_osc_rdma_so_SOURCES = mca/osc/rdma/adapter.c mca/osc/rdma/host.c mca/osc/rdma/host.h \
    mca/osc/rdma/lock.c mca/osc/rdma/neighbor.c mca/osc/rdma/origin.c mca/osc/rdma/peer.c \
    mca/osc/rdma/rdma.c mca/osc/rdma/rdma.h mca/osc/rdma/record.c mca/osc/rdma/record.h \
    mca/osc/rdma/single_copy.c mca/osc/rdma/single_copy.h mca/osc/rdma/sync.c \
    mca/osc/rdma/target.c mca/osc/rdma/wait.c
mca_osc_rdma_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_osc_rdma_so_LDADD = libweft.so.0

EXTRA_DIST += test/mpi/windows.h

check_PROGRAMS += test/engine/windows
test_engine_windows_LDADD = libweft.so.0

if HAVE_CMOCKA
check_PROGRAMS += test/unit/osc_record
test_unit_osc_record_SOURCES = test/unit/osc_record.c mca/osc/rdma/record.c
test_unit_osc_record_CFLAGS = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
test_unit_osc_record_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/osc_shared
test_unit_osc_shared_CFLAGS = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
test_unit_osc_shared_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/fuzz/osc_records
test_fuzz_osc_records_SOURCES = test/fuzz/osc_records.c mca/osc/rdma/peer.c mca/osc/rdma/record.c \
    mca/osc/rdma/target.c
test_fuzz_osc_records_CPPFLAGS = $(AM_CPPFLAGS) -Dpml_isend=fuzz_isend -Dpml_irecv=fuzz_irecv \
    -Dopal_job_abort=fuzz_job_abort -Dpml_question_begin=fuzz_question_begin \
    -Dpml_question_end=fuzz_question_end
test_fuzz_osc_records_LDADD = $(FUZZ_LIBS)
