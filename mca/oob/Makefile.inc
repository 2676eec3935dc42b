nobase_framework_HEADERS += mca/oob/oob.h
