nobase_framework_HEADERS += mca/rcache/rcache.h
libweft_core_a_SOURCES += mca/rcache/cache.c mca/rcache/watch.c mca/rcache/watch.h

if HAVE_CMOCKA
check_PROGRAMS += test/unit/rcache
test_unit_rcache_LDFLAGS = -Wl,--wrap=ioctl,--wrap=fopen
test_unit_rcache_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif
