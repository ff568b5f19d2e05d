<?xml version="1.0" encoding="UTF-8"?>
<!-- What Spark's own suites need beyond a Spark release. suite-jars sets the Scala version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.cutdeck</groupId>
  <artifactId>spark-suites</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.scalatest</groupId>
      <artifactId>scalatest_${scala}</artifactId>
      <version>3.2.19</version>
    </dependency>
    <dependency>
      <groupId>org.scalatestplus</groupId>
      <artifactId>mockito-5-12_${scala}</artifactId>
      <version>3.2.19.0</version>
    </dependency>
  </dependencies>
</project>
