nobase_framework_HEADERS += mca/ras/ras.h

# The components are part of libweft, so that a job outside any scheduler opens no file for them.
libweft_core_a_SOURCES += mca/ras/base/allocate.c mca/ras/base/hostfile.c mca/ras/base/hosts.c \
    mca/ras/gridengine/component.c mca/ras/hostfile/component.c mca/ras/lsf/component.c \
    mca/ras/pbs/component.c mca/ras/slurm/component.c \
    mca/ras/slurm/nodelist.c mca/ras/slurm/nodelist.h

check_PROGRAMS += test/fuzz/hostfile test/fuzz/slurm_nodes
test_fuzz_hostfile_LDADD = $(FUZZ_LIBS)
test_fuzz_slurm_nodes_LDADD = $(FUZZ_LIBS)
