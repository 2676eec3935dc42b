libweft_core_a_SOURCES += opal/stack/request.h opal/stack/stack.c opal/stack/stack.h

if HAVE_DW
# Beside the components, where the library finds it.
helperdir = $(componentdir)
helper_PROGRAMS = weft_stack
weft_stack_SOURCES = opal/stack/frames.c opal/stack/frames.h opal/stack/main.c
weft_stack_CPPFLAGS = $(AM_CPPFLAGS) $(DW_CFLAGS)
weft_stack_LDFLAGS =
weft_stack_LDADD = $(DW_LIBS) -ldl
endif

dist_pkgdata_DATA = opal/stack/weft.supp
