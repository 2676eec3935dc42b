libweft_core_a_SOURCES += opal/pmix/client.c opal/pmix/client.h opal/pmix/directives.h \
    opal/pmix/fence.c opal/pmix/home.h opal/pmix/modex.c opal/pmix/report.c opal/pmix/wireup.c \
    opal/pmix/news.c opal/pmix/stopped.c opal/pmix/world.c
