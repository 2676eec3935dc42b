nobase_framework_HEADERS += mca/btl/btl.h
libweft_core_a_SOURCES += mca/btl/base/base.h mca/btl/base/endpoint.c

component_PROGRAMS += mca_btl_self.so
mca_btl_self_so_SOURCES = mca/btl/self/self.c
mca_btl_self_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_self_so_LDADD = libweft.so.0

component_PROGRAMS += mca_btl_sm.so
mca_btl_sm_so_SOURCES = mca/btl/sm/cells.h mca/btl/sm/component.c mca/btl/sm/connect.c \
    mca/btl/sm/data.c mca/btl/sm/ring.h mca/btl/sm/single_copy.c mca/btl/sm/sm.h \
    mca/btl/sm/watch.c
mca_btl_sm_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_btl_sm_so_LDADD = libweft.so.0 $(EVENT_LIBS)

# Built on demand, with ThreadSanitizer, from just what the tables need.
EXTRA_PROGRAMS += test/model/tables test/model/tables_unlocked
TABLES_SOURCES = test/model/tables.c opal/log.c opal/service.c opal/shm/bell.c opal/shm/segment.c \
    opal/headroom.c opal/name.c opal/status.c opal/system.c
test_model_tables_SOURCES = $(TABLES_SOURCES) mca/btl/base/endpoint.c opal/proc.c
test_model_tables_CFLAGS = $(AM_CFLAGS)
test_model_tables_LDADD = $(EVENT_LIBS) $(SODIUM_LIBS)
test_model_tables_unlocked_SOURCES = $(TABLES_SOURCES) test/model/conditional_locks.c
test_model_tables_unlocked_CFLAGS = $(AM_CFLAGS)
test_model_tables_unlocked_LDADD = $(EVENT_LIBS) $(SODIUM_LIBS)
