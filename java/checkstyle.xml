<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd">
<!-- For contrib/lint. javac's -Xlint and javadoc's -Xdoclint check the rest. -->
<module name="Checker">
  <module name="FileLength"><property name="max" value="700"/></module>
  <module name="FileTabCharacter"/>
  <module name="LineLength"><property name="max" value="100"/></module>
  <module name="NewlineAtEndOfFile"/>
  <module name="SuppressWarningsFilter"/>
  <module name="TreeWalker">
    <module name="SuppressWarningsHolder"/>

    <module name="Indentation"><property name="lineWrappingIndentation" value="8"/></module>
    <module name="LeftCurly"/>
    <module name="NeedBraces"/>
    <module name="OneStatementPerLine"/>
    <module name="OperatorWrap"/>
    <module name="RightCurly"/>
    <module name="WhitespaceAfter"/>
    <module name="WhitespaceAround"/>

    <module name="AvoidStarImport"/>
    <module name="RedundantImport"/>
    <module name="UnusedImports"/>

    <module name="ConstantName"/>
    <module name="LocalVariableName"/>
    <module name="MemberName"/>
    <module name="MethodName"/>
    <module name="ParameterName"/>
    <module name="TypeName"/>

    <module name="EmptyCatchBlock"/>
    <module name="EqualsHashCode"/>
    <module name="FallThrough"/>
    <module name="FinalClass"/>
    <module name="HideUtilityClassConstructor"/>
    <module name="IllegalCatch"/>
    <module name="MethodLength"><property name="max" value="60"/></module>
    <module name="ModifierOrder"/>
    <module name="NoFinalizer"/>
    <module name="RedundantModifier"/>
    <module name="SimplifyBooleanExpression"/>
    <module name="StringLiteralEquality"/>
  </module>
</module>
