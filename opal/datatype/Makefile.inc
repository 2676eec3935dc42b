nobase_framework_HEADERS += opal/datatype/buffer.h opal/datatype/datatype.h opal/datatype/op.h \
    opal/datatype/primitive.h
