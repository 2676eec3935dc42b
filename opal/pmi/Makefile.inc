libweft_core_a_SOURCES += opal/pmi/client.c opal/pmi/link.c opal/pmi/link.h opal/pmi/store.c \
    opal/pmi/store.h opal/pmi/text.c opal/pmi/text.h

check_PROGRAMS += test/fuzz/pmi_reply
test_fuzz_pmi_reply_LDADD = $(FUZZ_LIBS)
