# test/fuzz/run links libFuzzer too, whose main then comes first.
check_LTLIBRARIES += test/fuzz/libreplay.la
test_fuzz_libreplay_la_SOURCES = test/fuzz/fuzz.h test/fuzz/replay.c
FUZZ_LIBS = test/fuzz/libreplay.la libweft_core.la

check_PROGRAMS += test/fuzz/contact test/fuzz/handshake test/fuzz/oob_frames test/fuzz/tcp_frames
test_fuzz_contact_LDADD = $(FUZZ_LIBS)
test_fuzz_handshake_LDADD = $(FUZZ_LIBS)
test_fuzz_oob_frames_LDADD = $(FUZZ_LIBS)
test_fuzz_tcp_frames_LDADD = $(FUZZ_LIBS)
