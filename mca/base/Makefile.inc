nobase_framework_HEADERS += mca/base/mca.h
