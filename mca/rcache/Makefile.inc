nobase_framework_HEADERS += mca/rcache/rcache.h
libweft_core_la_SOURCES += mca/rcache/cache.c mca/rcache/watch.c mca/rcache/watch.h
