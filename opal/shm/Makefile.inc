nobase_framework_HEADERS += opal/shm/bell.h opal/shm/segment.h
libweft_core_la_SOURCES += opal/shm/bell.c opal/shm/handover.c opal/shm/handover.h \
    opal/shm/segment.c opal/shm/single_copy.h
