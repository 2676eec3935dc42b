# shellcheck shell=bash
# The Java binding's cases that hold for every BTL, which is their first argument.

JDK=$(sed -n 's/^JDK = *//p' "$BUILD/Makefile")
JUNIT=/usr/share/java/junit-platform-console-standalone.jar
CLASSES=$BUILD/test/java
JAR=$PREFIX/share/java/weft.jar
JAVA=("$JDK/bin/java" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Xcheck:jni)

has_java() { [[ -n $JDK && -f $JUNIT ]]; }
need_java() { has_java || skip 'this build has no Java binding, or junit5 is not installed'; }

# Outside any case and any rig, since a guest cannot write there.
compile_java() {
    [ -z "${WEFT_TEST_RIG:-}" ] || return 0
    local sources=("$SRC"/test/java/*.java "$SRC/contrib/examples/Shuffle.java" "$SRC/contrib/bench/PingPong.java")
    mkdir -p "$CLASSES"
    {
        flock 9
        # JUnit's jars name others that Debian does not have, hence -path.
        [[ -f $CLASSES/done && -z $(find "${sources[@]}" "$BUILD/java/weft.jar" -newer "$CLASSES/done") ]] ||
            { "$JDK/bin/javac" -J-XX:TieredStopAtLevel=1 -Xlint:all,-path -Werror -cp "$JAR:$JUNIT" -d "$CLASSES" \
                "${sources[@]}" && touch "$CLASSES/done"; } || exit
    } 9>"$CLASSES/lock"
}

junit() {
    need_java
    local java=("${JAVA[@]}")
    ! grep -q jdk.incubator.foreign "$JDK/release" || java+=(--add-modules jdk.incubator.foreign)
    RUN_TIMEOUT=900 WEFT_MCA_btl=self,$1 succeeds "${java[@]}" -cp "$JAR:$JUNIT:$CLASSES" \
        org.junit.platform.console.ConsoleLauncher --disable-banner --disable-ansi-colors --details=summary \
        --include-engine junit-jupiter --fail-if-no-tests --scan-class-path "$CLASSES"
    expect_output " $(cat "$SRC"/test/java/*.java | grep -c @Test) tests successful"
    expect_no_output 'WARNING|Warning'
}
