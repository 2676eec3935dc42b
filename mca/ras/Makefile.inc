nobase_framework_HEADERS += mca/ras/ras.h
libweft_core_la_SOURCES += mca/ras/base/hostfile.c mca/ras/base/hosts.c

component_LTLIBRARIES += mca_ras_hostfile.la mca_ras_pbs.la mca_ras_slurm.la

mca_ras_hostfile_la_SOURCES = mca/ras/hostfile/component.c
mca_ras_hostfile_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_hostfile_la_LIBADD = libweft.la

mca_ras_pbs_la_SOURCES = mca/ras/pbs/component.c
mca_ras_pbs_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_pbs_la_LIBADD = libweft.la

mca_ras_slurm_la_SOURCES = mca/ras/slurm/component.c mca/ras/slurm/nodelist.c \
    mca/ras/slurm/nodelist.h
mca_ras_slurm_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_ras_slurm_la_LIBADD = libweft.la
