nobase_framework_HEADERS += opal/datatype/buffer.h opal/datatype/datatype.h opal/datatype/op.h \
    opal/datatype/primitive.h
libweft_core_la_SOURCES += opal/datatype/buffer.c opal/datatype/datatype.c opal/datatype/op.c

# The flag makes the marked loops vectorise at -O2; it links no OpenMP runtime.
noinst_LTLIBRARIES += libweft_kernels.la
libweft_kernels_la_SOURCES = opal/datatype/kernels.c opal/datatype/kernels.h
libweft_kernels_la_CFLAGS = $(AM_CFLAGS) -fopenmp-simd -ffp-contract=off
libweft_core_la_LIBADD += libweft_kernels.la

if HAVE_CMOCKA
check_PROGRAMS += test/unit/datatype
test_unit_datatype_LDADD = libweft_core.la $(CMOCKA_LIBS)
endif
