nobase_framework_HEADERS += opal/base.h opal/clock.h opal/fd.h opal/list.h opal/lock.h opal/log.h \
    opal/name.h opal/pool.h opal/proc.h opal/service.h
libweft_core_a_SOURCES += opal/copy.c opal/decimal.h opal/fd.c opal/headroom.c opal/headroom.h \
    opal/log.c opal/name.c opal/pool.c opal/proc.c opal/service.c opal/status.c opal/system.c \
    opal/system.h opal/replacement.c opal/replacement.h opal/valgrind.h
libweft_core_a_SOURCES += opal/installation.c opal/installation.h

BUILT_SOURCES += opal/folders.h
CLEANFILES += opal/folders.h
opal/folders.h: config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#define WEFT_%s "%s"\n' LIBDIR '$(libdir)' \
	    PREFIX '$(prefix)' WAY_TO_PREFIX '$(call way,$(libdir),$(prefix))' \
	    BINDIR '$(bindir)' WAY_TO_BINDIR '$(call way,$(libdir),$(bindir))' \
	    INCLUDEDIR '$(includedir)' WAY_TO_INCLUDEDIR '$(call way,$(libdir),$(includedir))' \
	    SYSCONFDIR '$(sysconfdir)' WAY_TO_SYSCONFDIR '$(call way,$(libdir),$(sysconfdir))' >$@

if HAVE_CMOCKA
check_PROGRAMS += test/unit/copy
test_unit_copy_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/service
test_unit_service_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif
