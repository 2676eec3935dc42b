nobase_framework_HEADERS += mca/pml/group.h mca/pml/job.h mca/pml/layout.h mca/pml/lock.h \
    mca/pml/pml.h
libweft_core_a_SOURCES += \
    mca/pml/address.c mca/pml/address.h \
    mca/pml/bulk.c mca/pml/bulk.h \
    mca/pml/component.c mca/pml/component.h \
    mca/pml/connect.c mca/pml/connect.h \
    mca/pml/context.h \
    mca/pml/credit.c mca/pml/credit.h \
    mca/pml/direct.h \
    mca/pml/engine.c mca/pml/engine.h \
    mca/pml/fetch.c mca/pml/fetch.h \
    mca/pml/flush.c mca/pml/flush.h \
    mca/pml/frame.h \
    mca/pml/group.c \
    mca/pml/hand_over.c mca/pml/hand_over.h \
    mca/pml/ids.c mca/pml/ids.h \
    mca/pml/index.c mca/pml/index.h \
    mca/pml/inquiry.c mca/pml/inquiry.h mca/pml/team_names.h \
    mca/pml/job.c \
    mca/pml/joined.c mca/pml/joined.h \
    mca/pml/lifecycle.c mca/pml/lifecycle.h \
    mca/pml/match.c mca/pml/match.h \
    mca/pml/multi.c mca/pml/multi.h \
    mca/pml/nudge.c mca/pml/nudge.h \
    mca/pml/observe.c mca/pml/observe.h \
    mca/pml/peer.c mca/pml/peer.h \
    mca/pml/pml.h \
    mca/pml/progress.c mca/pml/progress.h mca/pml/watch.h \
    mca/pml/receive.c mca/pml/receive.h \
    mca/pml/request.c mca/pml/request.h \
    mca/pml/route.c \
    mca/pml/send.c mca/pml/send.h \
    mca/pml/stall.c mca/pml/stall.h \
    mca/pml/stand_in.c mca/pml/stand_in.h \
    mca/pml/tally.c mca/pml/tally.h \
    mca/pml/team.c \
    mca/pml/wait.c mca/pml/wait.h

libweft_core_a_SOURCES += mca/pml/fault/agreement.c mca/pml/fault/detector.c \
    mca/pml/fault/fault.h mca/pml/fault/members.c mca/pml/fault/memo.c mca/pml/fault/private.h \
    mca/pml/fault/state.h

include_HEADERS += include/weft.h
libweft_core_a_SOURCES += \
    mca/pml/native/access.c \
    mca/pml/native/endpoint.c \
    mca/pml/native/key.h \
    mca/pml/native/lookup.c mca/pml/native/lookup.h \
    mca/pml/native/message.c \
    mca/pml/native/native.h \
    mca/pml/native/origin.c mca/pml/native/origin.h \
    mca/pml/native/probe.c mca/pml/native/probe.h \
    mca/pml/native/records.h \
    mca/pml/native/region.c mca/pml/native/region.h \
    mca/pml/native/target.c mca/pml/native/target.h \
    mca/pml/native/view.c mca/pml/native/view.h \
    mca/pml/native/worker.c

if HAVE_CMOCKA
check_PROGRAMS += test/unit/engine_states
test_unit_engine_states_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/credit
test_unit_credit_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/fetch
test_unit_fetch_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/fuzz/worker_address test/fuzz/engine_frames test/fuzz/region_key
test_fuzz_region_key_LDADD = $(FUZZ_LIBS)
test_fuzz_worker_address_LDADD = $(FUZZ_LIBS)
test_fuzz_engine_frames_LDADD = $(FUZZ_LIBS)
