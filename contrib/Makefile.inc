EXTRA_DIST += .ci/run .clang-format .clang-tidy .shellcheckrc

# For contrib/lint: one word a line, as the shell would hand them to the compiler.
.PHONY: lint-flags
lint-flags:
	@printf '%s\n' $(DEFS) -I$(abs_builddir) -I$(abs_top_srcdir) -I$(abs_top_srcdir)/include \
	    $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(CMOCKA_CFLAGS) -std=c11 -Wall -Wextra
