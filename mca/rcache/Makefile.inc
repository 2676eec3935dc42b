nobase_framework_HEADERS += mca/rcache/rcache.h
libweft_core_la_SOURCES += mca/rcache/cache.c mca/rcache/watch.c mca/rcache/watch.h

if HAVE_CMOCKA
check_PROGRAMS += test/unit/rcache
test_unit_rcache_LDFLAGS = -Wl,--wrap=ioctl,--wrap=fopen
test_unit_rcache_LDADD = libweft_core.la $(CMOCKA_LIBS)
endif
