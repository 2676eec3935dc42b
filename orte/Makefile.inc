EXTRA_DIST += orte/plan.h orte/map/bind.h
