nobase_framework_HEADERS += opal/shm/bell.h opal/shm/heap.h opal/shm/segment.h
libweft_core_la_SOURCES += opal/shm/bell.c opal/shm/handover.c opal/shm/handover.h \
    opal/shm/heap.c opal/shm/segment.c opal/shm/single_copy.h

if HAVE_CMOCKA
check_PROGRAMS += test/unit/heap
test_unit_heap_LDADD = libweft_core.la $(CMOCKA_LIBS)
endif
