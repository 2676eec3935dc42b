check_LTLIBRARIES += test/engine/mca_btl_deaf.la
test_engine_mca_btl_deaf_la_SOURCES = test/engine/deaf.c
test_engine_mca_btl_deaf_la_LDFLAGS = $(PRELOAD_FLAGS)
test_engine_mca_btl_deaf_la_LIBADD = libweft.la

check_PROGRAMS += test/engine/teams
test_engine_teams_LDADD = libweft.la
test_engine_teams_LDFLAGS = -no-install
