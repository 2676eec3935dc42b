nobase_framework_HEADERS += opal/base.h opal/clock.h opal/fd.h opal/list.h opal/lock.h opal/log.h \
    opal/name.h opal/pool.h opal/proc.h opal/service.h
libweft_core_la_SOURCES += opal/copy.c opal/decimal.h opal/fd.c opal/headroom.c opal/headroom.h \
    opal/log.c opal/name.c opal/pool.c opal/proc.c opal/service.c opal/status.c opal/system.c \
    opal/system.h opal/replacement.c opal/replacement.h opal/valgrind.h

if HAVE_CMOCKA
check_PROGRAMS += test/unit/copy
test_unit_copy_LDADD = libweft_core.la $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/service
test_unit_service_LDADD = libweft_core.la $(CMOCKA_LIBS)
endif
