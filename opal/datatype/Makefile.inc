nobase_framework_HEADERS += opal/datatype/buffer.h opal/datatype/datatype.h opal/datatype/op.h \
    opal/datatype/primitive.h
libweft_core_a_SOURCES += opal/datatype/buffer.c opal/datatype/datatype.c opal/datatype/op.c

# The flag makes the marked loops vectorise at -O2; it links no OpenMP runtime.
libweft_core_a_SOURCES += opal/datatype/kernels.c opal/datatype/kernels.h
opal/datatype/kernels.o: private AM_CFLAGS += -fopenmp-simd -ffp-contract=off

if HAVE_CMOCKA
check_PROGRAMS += test/unit/datatype
test_unit_datatype_LDADD = $(CORE_LIBS) $(CMOCKA_LIBS)
endif
