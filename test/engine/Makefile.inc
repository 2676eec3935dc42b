# Each test component has a folder of its own, since the loader takes all that a folder holds.
check_LTLIBRARIES += test/engine/deaf/mca_btl_deaf.la
test_engine_deaf_mca_btl_deaf_la_SOURCES = test/engine/deaf/deaf.c
test_engine_deaf_mca_btl_deaf_la_LDFLAGS = $(PRELOAD_FLAGS)
test_engine_deaf_mca_btl_deaf_la_LIBADD = libweft.la

check_PROGRAMS += test/engine/teams
test_engine_teams_LDADD = libweft.la
test_engine_teams_LDFLAGS = -no-install

check_LTLIBRARIES += test/engine/mirror/mca_btl_mirror.la
test_engine_mirror_mca_btl_mirror_la_SOURCES = test/engine/mirror/mirror.c
test_engine_mirror_mca_btl_mirror_la_LDFLAGS = $(PRELOAD_FLAGS)
test_engine_mirror_mca_btl_mirror_la_LIBADD = libweft.la

check_PROGRAMS += test/engine/million
test_engine_million_LDADD = libmpi_abi.la $(PMIX_LIBS)
test_engine_million_LDFLAGS = -no-install -export-dynamic
