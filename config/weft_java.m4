# WEFT_JAVA
# Looks for a JDK, 17 or later: in JAVA_HOME, or else that of the javac on PATH. Sets summary_JAVA to
# a line for the user; without the binding, JDK is left empty.
AC_DEFUN([WEFT_JAVA], [
AC_ARG_ENABLE([java], [AS_HELP_STRING([--disable-java], [leave out the Java binding])])
AC_ARG_VAR([JAVA_HOME], [JDK for the Java binding])
AC_MSG_CHECKING([for a JDK])
JDK=$JAVA_HOME weft_java_problem=''
if test -z "$JDK" && weft_javac=$(command -v javac); then
    JDK=$(readlink -f "$weft_javac")
    JDK=${JDK%/bin/javac}
fi
if test "$enable_java" = no; then
    weft_java_problem=--disable-java
elif test -z "$JDK"; then
    weft_java_problem="install default-jdk-headless (Debian) or java-devel (Fedora)"
elif test ! -f "$JDK/include/jni.h" || test ! -x "$JDK/bin/javadoc"; then
    weft_java_problem="$JDK is no JDK; set JAVA_HOME"
elif ! AC_RUN_LOG(["$JDK/bin/javac" --release 17 -version >&2]); then
    weft_java_problem="$JDK is older than JDK 17; set JAVA_HOME"
elif test "$(getconf LONG_BIT)" != 64; then
    weft_java_problem="it needs a 64-bit host"
fi

if test -z "$weft_java_problem"; then
    summary_JAVA="yes: $JDK"
    JNI_CPPFLAGS="-isystem '$JDK/include' -isystem '$JDK/include/linux'"
elif test "$enable_java" = yes; then
    AC_MSG_ERROR([--enable-java was given, but the binding cannot be built: $weft_java_problem.])
else
    summary_JAVA="no: $weft_java_problem" JDK=''
fi
AC_MSG_RESULT([${JDK:-no}])
AM_CONDITIONAL([HAVE_JAVA], [test -n "$JDK"])
AC_SUBST([JDK])
AC_SUBST([JNI_CPPFLAGS])
])
