nobase_framework_HEADERS += opal/pmix/job.h
libweft_core_la_SOURCES += opal/pmix/client.h opal/pmix/crowding.c opal/pmix/job.c \
    opal/pmix/launcher.h opal/pmix/meeting.c opal/pmix/meeting.h opal/pmix/modex.c \
    opal/pmix/report.c
libweft_core_la_SOURCES += mca/pml/wireup.c mca/pml/wireup.h
