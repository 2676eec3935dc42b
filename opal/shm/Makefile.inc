nobase_framework_HEADERS += opal/shm/bell.h opal/shm/heap.h opal/shm/segment.h
libweft_core_a_SOURCES += opal/shm/bell.c opal/shm/bell_page.h \
    opal/shm/handover.c opal/shm/handover.h \
    opal/shm/heap.c opal/shm/huge.c opal/shm/huge.h opal/shm/segment.c opal/shm/views.c \
    opal/shm/views.h opal/shm/writer.c opal/shm/writer.h

if HAVE_CMOCKA
check_PROGRAMS += test/unit/heap
test_unit_heap_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/huge
test_unit_huge_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif
