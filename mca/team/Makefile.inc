nobase_framework_HEADERS += mca/team/team.h
libweft_core_a_SOURCES += mca/team/bootstrap.c mca/team/context.c mca/team/context.h \
    mca/team/derive.c mca/team/layout.c mca/team/meet.c mca/team/meet.h mca/team/recover.c
