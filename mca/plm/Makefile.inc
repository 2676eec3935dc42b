nobase_framework_HEADERS += mca/plm/plm.h

noinst_LTLIBRARIES += libplm_base.la
libplm_base_la_SOURCES = mca/plm/base/command.c mca/plm/base/command.h

component_LTLIBRARIES += mca_plm_gridengine.la mca_plm_lsf.la mca_plm_slurm.la mca_plm_ssh.la
mca_plm_gridengine_la_SOURCES = mca/plm/gridengine/component.c
mca_plm_gridengine_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_gridengine_la_LIBADD = libplm_base.la libweft.la
mca_plm_lsf_la_SOURCES = mca/plm/lsf/component.c
mca_plm_lsf_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_lsf_la_LIBADD = libplm_base.la libweft.la
mca_plm_slurm_la_SOURCES = mca/plm/slurm/component.c
mca_plm_slurm_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_slurm_la_LIBADD = libplm_base.la libweft.la
mca_plm_ssh_la_SOURCES = mca/plm/ssh/component.c
mca_plm_ssh_la_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_ssh_la_LIBADD = libplm_base.la libweft.la
