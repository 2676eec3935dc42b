nobase_framework_HEADERS += mca/ras/ras.h
libweft_core_la_SOURCES += mca/ras/base/hostfile.c mca/ras/base/hosts.c

component_LTLIBRARIES += mca_ras_hostfile.la mca_ras_pbs.la mca_ras_slurm.la

mca_ras_hostfile_la_SOURCES = mca/ras/hostfile/component.c
mca_ras_hostfile_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_hostfile_la_LIBADD = libweft.la

mca_ras_pbs_la_SOURCES = mca/ras/pbs/component.c
mca_ras_pbs_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_pbs_la_LIBADD = libweft.la

# A library of its own, so that the fuzzer can link it.
noinst_LTLIBRARIES += libras_slurm.la
libras_slurm_la_SOURCES = mca/ras/slurm/nodelist.c mca/ras/slurm/nodelist.h
mca_ras_slurm_la_SOURCES = mca/ras/slurm/component.c
mca_ras_slurm_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_slurm_la_LIBADD = libras_slurm.la libweft.la

check_PROGRAMS += test/fuzz/hostfile test/fuzz/slurm_nodes
test_fuzz_hostfile_LDADD = $(FUZZ_LIBS)
test_fuzz_slurm_nodes_LDADD = libras_slurm.la $(FUZZ_LIBS)
