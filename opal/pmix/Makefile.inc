nobase_framework_HEADERS += opal/pmix/job.h
libweft_core_la_SOURCES += opal/pmix/claim.c opal/pmix/client.h opal/pmix/crowding.c \
    opal/pmix/fence.c opal/pmix/home.h opal/pmix/job.c opal/pmix/launcher.h \
    opal/pmix/modex.c opal/pmix/wireup.c opal/pmix/wireup.h opal/pmix/report.c \
    opal/pmix/world.c
libweft_core_la_SOURCES += mca/pml/wireup.c mca/pml/wireup.h
