if HAVE_OFI
component_PROGRAMS += mca_btl_ofi.so
mca_btl_ofi_so_SOURCES = \
    mca/btl/ofi/background.c mca/btl/ofi/background.h mca/btl/ofi/component.c \
    mca/btl/ofi/control.c mca/btl/ofi/control.h mca/btl/ofi/early.h mca/btl/ofi/endpoint.c \
    mca/btl/ofi/endpoint.h mca/btl/ofi/fabric.c mca/btl/ofi/fabric.h mca/btl/ofi/library.c \
    mca/btl/ofi/library.h mca/btl/ofi/memory.c mca/btl/ofi/memory.h mca/btl/ofi/module.h \
    mca/btl/ofi/names.c mca/btl/ofi/names.h mca/btl/ofi/progress.c mca/btl/ofi/progress.h \
    mca/btl/ofi/provider.c mca/btl/ofi/provider.h mca/btl/ofi/receive.c mca/btl/ofi/receive.h \
    mca/btl/ofi/send.c mca/btl/ofi/send.h mca/btl/ofi/settings.c mca/btl/ofi/settings.h \
    mca/btl/ofi/slices.h mca/btl/ofi/transfer.c mca/btl/ofi/transfer.h mca/btl/ofi/wire.h
# It loads libfabric itself, and only when a job needs that; see library.h.
mca_btl_ofi_so_LDFLAGS = $(COMPONENT_FLAGS) $(OFI_RUN_PATH)
mca_btl_ofi_so_LDADD = libweft.so.0 $(EVENT_LIBS) -ldl
AM_CPPFLAGS += $(OFI_CFLAGS)

check_PROGRAMS += test/ofi/abandon test/ofi/ranks test/ofi/visitors
test_ofi_abandon_LDADD = libweft.so.0
test_ofi_ranks_LDADD = libmpi_abi.so.1 -ldl
test_ofi_visitors_LDADD = libweft.so.0

check_PROGRAMS += test/ofi/libfabric.so.1
test_ofi_libfabric_so_1_SOURCES = test/ofi/layer.c test/ofi/layer.h test/ofi/queues.c
test_ofi_libfabric_so_1_LDFLAGS = $(LIBRARY_FLAGS)
test_ofi_libfabric_so_1_LDADD = -ldl
endif

# These need no libfabric.
check_PROGRAMS += test/fuzz/ofi_frames
test_fuzz_ofi_frames_LDADD = $(FUZZ_LIBS)
if HAVE_CMOCKA
check_PROGRAMS += test/unit/ofi_early test/unit/ofi_slices
test_unit_ofi_early_LDADD = $(CMOCKA_LIBS)
test_unit_ofi_slices_LDADD = $(CMOCKA_LIBS)
endif
