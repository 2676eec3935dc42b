EXTRA_DIST += .ci/run .clang-format .clang-tidy .shellcheckrc

# For contrib/lint: one word a line, as the shell would hand them to the compiler.
CLEANFILES += lint-flags
lint-flags: Makefile config.h $(BUILT_SOURCES)
	@printf '%s\n' $(DEFS) -I$(abs_builddir) -I$(abs_builddir)/include -I$(abs_top_srcdir) -I$(abs_top_srcdir)/include \
	    $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(CMOCKA_CFLAGS) $(JNI_CPPFLAGS) -std=c11 -Wall -Wextra >$@
