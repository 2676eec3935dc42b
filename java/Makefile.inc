WEFT_JAVA_FILES = java/src/weft/AtomicOp.java java/src/weft/Callback.java \
    java/src/weft/Completion.java java/src/weft/Endpoint.java java/src/weft/Engine.java \
    java/src/weft/ErrorMode.java java/src/weft/Message.java java/src/weft/Native.java \
    java/src/weft/Operation.java java/src/weft/Pages.java java/src/weft/Promise.java \
    java/src/weft/Region.java java/src/weft/RemoteKey.java java/src/weft/Status.java \
    java/src/weft/WeftException.java java/src/weft/Worker.java java/src/weft/package-info.java
EXTRA_DIST += $(WEFT_JAVA_FILES) java/checkstyle.xml

if HAVE_JAVA
# Short runs are quicker without the optimising compiler and the parallel collector.
JDK_TOOL_FLAGS = -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC

library_PROGRAMS += libweft_jni.so
libweft_jni_so_SOURCES = java/jni/weft_jni.c
libweft_jni_so_CPPFLAGS = $(AM_CPPFLAGS) $(JNI_CPPFLAGS)
libweft_jni_so_LDADD = libweft.so.0
# It stays loaded, since libweft has a thread and exit handlers.
libweft_jni_so_LDFLAGS = $(LIBRARY_FLAGS) -Wl,-z,nodelete

jardir = $(datadir)/java
jar_DATA = java/weft.jar java/weft-javadoc.jar
CLEANFILES += $(jar_DATA)

# The jar finds its library by a relative path, so the installation can be moved.
java/weft.jar: $(WEFT_JAVA_FILES) VERSION
	$(AM_V_GEN)rm -rf java/classes && $(MKDIR_P) java/classes/weft && \
	'$(JDK)/bin/javac' $(JDK_TOOL_FLAGS) --release 17 -g -Xlint:all $(WERROR) -d java/classes \
	    $(filter %.java,$^) && \
	echo "library=$$(realpath -ms --relative-to='$(jardir)' '$(libdir)')/libweft_jni.so" \
	    >java/classes/weft/build.properties && \
	printf 'Automatic-Module-Name: weft\nImplementation-Version: %s\n' '$(VERSION)' >java/classes/manifest && \
	'$(JDK)/bin/jar' $(JDK_TOOL_FLAGS) -c -f $@ -m java/classes/manifest -C java/classes weft && \
	rm -rf java/classes

java/weft-javadoc.jar: $(WEFT_JAVA_FILES)
	$(AM_V_GEN)rm -rf java/javadoc && $(MKDIR_P) java/javadoc && \
	'$(JDK)/bin/javadoc' $(JDK_TOOL_FLAGS) --release 17 -quiet -notimestamp -Xdoclint:all $(WERROR) \
	    -windowtitle Weft -d java/javadoc $(filter %.java,$^) && \
	'$(JDK)/bin/jar' $(JDK_TOOL_FLAGS) -c -f $@ -C java/javadoc . && rm -rf java/javadoc

# For a browser, beside the manual.
install-data-local: java/weft-javadoc.jar
	rm -rf '$(DESTDIR)$(docdir)/javadoc' && $(MKDIR_P) '$(DESTDIR)$(docdir)/javadoc'
	cd '$(DESTDIR)$(docdir)/javadoc' && umask 022 && \
	'$(JDK)/bin/jar' $(JDK_TOOL_FLAGS) -x -f '$(abs_builddir)/java/weft-javadoc.jar' && rm -r META-INF

UNINSTALL_HOOKS += uninstall-javadoc
uninstall-javadoc:
	rm -rf '$(DESTDIR)$(docdir)/javadoc'
endif
