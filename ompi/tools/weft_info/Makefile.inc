bin_PROGRAMS += weft_info
weft_info_SOURCES = ompi/tools/weft_info/check.c ompi/tools/weft_info/choice.c \
    ompi/tools/weft_info/facts.c ompi/tools/weft_info/info.h ompi/tools/weft_info/json.c \
    ompi/tools/weft_info/main.c ompi/tools/weft_info/program.c ompi/tools/weft_info/text.c
weft_info_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
weft_info_LDFLAGS = $(PROGRAM_FLAGS)
weft_info_LDADD = libweft.so.0 $(HWLOC_LIBS) $(JANSSON_LIBS)
dist_man1_MANS += ompi/tools/weft_info/weft_info.1

INSTALL_HOOKS += install-ompi_info
UNINSTALL_HOOKS += uninstall-ompi_info
install-ompi_info:
	$(MKDIR_P) '$(DESTDIR)$(man1dir)'
	ln -sf weft_info '$(DESTDIR)$(bindir)/ompi_info'
	ln -sf weft_info.1 '$(DESTDIR)$(man1dir)/ompi_info.1'
uninstall-ompi_info:
	rm -f '$(DESTDIR)$(bindir)/ompi_info' '$(DESTDIR)$(man1dir)/ompi_info.1'
