# Each test component has a folder of its own, since the loader takes all that a folder holds.
check_PROGRAMS += test/engine/deaf/mca_btl_deaf.so
test_engine_deaf_mca_btl_deaf_so_SOURCES = test/engine/deaf/deaf.c
test_engine_deaf_mca_btl_deaf_so_LDFLAGS = $(PRELOAD_FLAGS)
test_engine_deaf_mca_btl_deaf_so_LDADD = libweft.so.0

check_PROGRAMS += test/engine/teams
test_engine_teams_LDADD = libweft.so.0

check_PROGRAMS += test/engine/mirror/mca_btl_mirror.so
test_engine_mirror_mca_btl_mirror_so_SOURCES = test/engine/mirror/mirror.c
test_engine_mirror_mca_btl_mirror_so_LDFLAGS = $(PRELOAD_FLAGS)
test_engine_mirror_mca_btl_mirror_so_LDADD = libweft.so.0

check_PROGRAMS += test/engine/million
test_engine_million_LDADD = libmpi_abi.so.1 $(PMIX_LIBS)
test_engine_million_LDFLAGS = $(AM_LDFLAGS) -rdynamic
