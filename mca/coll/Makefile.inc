nobase_framework_HEADERS += mca/coll/blocks.h mca/coll/coll.h mca/coll/pool.h
libweft_core_a_SOURCES += mca/coll/base/base.h mca/coll/base/blocks.c mca/coll/base/bundle.c \
    mca/coll/base/bytes.c mca/coll/base/plan.c mca/coll/base/prepare.c mca/coll/base/run.c \
    mca/coll/base/select.c mca/coll/base/team.c
libweft_core_a_SOURCES += mca/coll/base/pool.c mca/coll/base/share.c mca/coll/base/share.h

component_PROGRAMS += mca_coll_han.so mca_coll_sm.so mca_coll_tuned.so

# A library of its own, so that the model can link the schedules.
noinst_LIBRARIES += libcoll_han.a
libcoll_han_a_SOURCES = mca/coll/han/han.c mca/coll/han/han.h mca/coll/han/move.c \
    mca/coll/han/reduce.c mca/coll/han/route.c
mca_coll_han_so_SOURCES = mca/coll/han/component.c
mca_coll_han_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_coll_han_so_LDADD = libcoll_han.a libweft.so.0

mca_coll_sm_so_SOURCES = mca/coll/sm/calls.h mca/coll/sm/component.c mca/coll/sm/exchange.c \
    mca/coll/sm/message.c mca/coll/sm/move.c mca/coll/sm/operands.h mca/coll/sm/queue.c \
    mca/coll/sm/queue.h mca/coll/sm/reduce.c mca/coll/sm/ring.c mca/coll/sm/single_copy.c \
    mca/coll/sm/single_copy.h mca/coll/sm/slices.c mca/coll/sm/team.c mca/coll/sm/team.h \
    mca/coll/sm/tally.c mca/coll/sm/tree.c mca/coll/sm/tree.h
mca_coll_sm_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_coll_sm_so_LDADD = libweft.so.0

# A library of its own, so that tests can link the rules.
noinst_LIBRARIES += libcoll_tuned.a
libcoll_tuned_a_SOURCES = mca/coll/tuned/algorithms.h mca/coll/tuned/allreduce.c \
    mca/coll/tuned/bcast.c mca/coll/tuned/catalog.c mca/coll/tuned/catalog.h \
    mca/coll/tuned/component.c mca/coll/tuned/exchange.c mca/coll/tuned/inter.c \
    mca/coll/tuned/reduce.c mca/coll/tuned/rule_file.c mca/coll/tuned/rules.c \
    mca/coll/tuned/rules.h mca/coll/tuned/tree.h
mca_coll_tuned_so_SOURCES =
mca_coll_tuned_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_coll_tuned_so_LDADD = libcoll_tuned.a libweft.so.0

check_PROGRAMS += test/fuzz/coll_rules
test_fuzz_coll_rules_LDADD = libcoll_tuned.a $(FUZZ_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += test/unit/coll_rules
test_unit_coll_rules_LDADD = libcoll_tuned.a $(CORE_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/engine/pool
test_engine_pool_LDADD = libweft.so.0

check_PROGRAMS += contrib/loggp/loggp
contrib_loggp_loggp_SOURCES = contrib/loggp/main.c contrib/loggp/replay.c contrib/loggp/replay.h
contrib_loggp_loggp_LDADD = libcoll_han.a libcoll_tuned.a $(CORE_LIBS) -lm
contrib_loggp_loggp_LDFLAGS = -Wl,--wrap=aligned_alloc -Wl,--wrap=coll_plan_on_level
