EXTRA_DIST += .ci/run .clang-format .clang-tidy .shellcheckrc

# For clang-tidy and clangd: one word a line, as the shell would hand them to the compiler.
CLEANFILES += compile_flags.txt
compile_flags.txt: Makefile config.h $(BUILT_SOURCES)
	@printf '%s\n' $(DEFS) -I$(abs_builddir) -I$(abs_builddir)/include -I$(abs_top_srcdir) -I$(abs_top_srcdir)/include \
	    $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(CMOCKA_CFLAGS) $(JNI_CPPFLAGS) -std=c11 -Wall -Wextra >$@
