nobase_framework_HEADERS += mca/plm/plm.h

component_LTLIBRARIES += mca_plm_ssh.la mca_plm_slurm.la
mca_plm_ssh_la_SOURCES = mca/plm/ssh/component.c
mca_plm_ssh_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_ssh_la_LIBADD = libweft.la
mca_plm_slurm_la_SOURCES = mca/plm/slurm/component.c
mca_plm_slurm_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_slurm_la_LIBADD = libweft.la
