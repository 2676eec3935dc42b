# test/fuzz/run links libFuzzer too, whose main then comes first.
check_LIBRARIES += test/fuzz/libreplay.a
test_fuzz_libreplay_a_SOURCES = test/fuzz/fuzz.h test/fuzz/replay.c
FUZZ_LIBS = test/fuzz/libreplay.a $(CORE_LIBS)

check_PROGRAMS += test/fuzz/contact test/fuzz/handshake test/fuzz/oob_frames test/fuzz/tcp_frames
test_fuzz_contact_LDADD = $(FUZZ_LIBS)
test_fuzz_handshake_LDADD = $(FUZZ_LIBS)
test_fuzz_oob_frames_LDADD = $(FUZZ_LIBS)
test_fuzz_tcp_frames_LDADD = $(FUZZ_LIBS)
