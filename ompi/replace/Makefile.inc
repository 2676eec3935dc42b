# By hand, since these flags must follow the user's.
auditdir = $(componentdir)/abi
audit_DATA = libweft_audit.so
audit_files = ompi/replace/audit.c ompi/replace/bare.h ompi/replace/restart.c \
    ompi/replace/restart.h
libweft_audit.so: $(audit_files) opal/replacement.h
	$(AM_V_CCLD)$(CC) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared \
	    -ffreestanding -fno-stack-protector -fno-sanitize=all -nostdlib \
	    -o $@ $(filter %.c,$^) -Wl,--as-needed -lc
CLEANFILES += libweft_audit.so
EXTRA_DIST += $(audit_files)
