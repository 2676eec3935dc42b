nobase_framework_HEADERS += mca/btl/btl.h
