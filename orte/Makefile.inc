# What every daemon needs to bind its ranks.
noinst_LTLIBRARIES += liborte_map.la
liborte_map_la_SOURCES = orte/plan.h orte/map/bind.c orte/map/bind.h orte/map/machine.c \
    orte/map/machine.h orte/map/policy.c orte/map/policy.h
liborte_map_la_LIBADD = $(HWLOC_LIBS)
