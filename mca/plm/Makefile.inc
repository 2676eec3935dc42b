nobase_framework_HEADERS += mca/plm/plm.h

noinst_LIBRARIES += libplm_base.a
libplm_base_a_SOURCES = mca/plm/base/command.c mca/plm/base/command.h

component_PROGRAMS += mca_plm_gridengine.so mca_plm_lsf.so mca_plm_slurm.so mca_plm_ssh.so
mca_plm_gridengine_so_SOURCES = mca/plm/gridengine/component.c
mca_plm_gridengine_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_gridengine_so_LDADD = libplm_base.a libweft.so.0
mca_plm_lsf_so_SOURCES = mca/plm/lsf/component.c
mca_plm_lsf_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_lsf_so_LDADD = libplm_base.a libweft.so.0
mca_plm_slurm_so_SOURCES = mca/plm/slurm/component.c
mca_plm_slurm_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_slurm_so_LDADD = libplm_base.a libweft.so.0
mca_plm_ssh_so_SOURCES = mca/plm/ssh/component.c
mca_plm_ssh_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_plm_ssh_so_LDADD = libplm_base.a libweft.so.0
