nobase_framework_HEADERS += opal/job/job.h
libweft_core_a_SOURCES += opal/job/alone.c opal/job/claim.c opal/job/crowding.c opal/job/job.c \
    opal/job/launcher.h opal/job/news.h opal/job/own_mpirun.c opal/job/request.h \
    opal/job/holder.c opal/job/holder.h opal/job/wireup.c opal/job/wireup.h opal/job/world.c
libweft_core_a_SOURCES += mca/pml/wireup.c mca/pml/wireup.h
libweft_core_a_SOURCES += opal/job/findings.h opal/job/stopped.h
