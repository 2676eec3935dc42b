check_PROGRAMS += test/native/random test/native/churn test/native/rejoin test/native/second_worker
test_native_random_SOURCES = test/native/random.c test/native/process.h
test_native_random_LDADD = libweft.so.0
test_native_churn_LDADD = libweft.so.0
test_native_rejoin_LDADD = libweft.so.0
test_native_second_worker_LDADD = libweft.so.0

if HAVE_CMOCKA
check_PROGRAMS += test/native/cases
test_native_cases_SOURCES = test/native/access.c test/native/api.c test/native/cases.c \
    test/native/close.c test/native/credit.c test/native/harness.c test/native/harness.h \
    test/native/listen.c test/native/lists.c test/native/multi.c
test_native_cases_LDADD = libweft.so.0 $(CMOCKA_LIBS)
endif
