nobase_framework_HEADERS += mca/coll/coll.h
