<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.cutdeck</groupId>
    <artifactId>cutdeck-parent</artifactId>
    <version>1.1.0</version>
  </parent>
  <artifactId>cutdeck</artifactId>
  <description>cutdeck's C API for the JVM</description>

  <dependencies>
    <!-- The reporter behind Spark's JmxSink, to compare beans with. -->
    <dependency>
      <groupId>io.dropwizard.metrics</groupId>
      <artifactId>metrics-jmx</artifactId>
      <version>4.2.37</version>
      <scope>test</scope>
    </dependency>
    <!-- The last Arrow for Java 8. -->
    <dependency>
      <groupId>org.apache.arrow</groupId>
      <artifactId>arrow-c-data</artifactId>
      <version>17.0.0</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.arrow</groupId>
      <artifactId>arrow-memory-unsafe</artifactId>
      <version>17.0.0</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <!-- `make jni` builds these. -->
      <resource>
        <directory>../../target/java/native</directory>
        <targetPath>org/cutdeck/native</targetPath>
      </resource>
      <resource>
        <directory>../..</directory>
        <includes>
          <include>LICENSE</include>
        </includes>
        <targetPath>META-INF</targetPath>
      </resource>
      <resource>
        <directory>../../target/licenses</directory>
        <targetPath>META-INF/licenses</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <argLine>-Xcheck:jni -XX:MaxDirectMemorySize=256m --add-opens=java.base/java.nio=ALL-UNNAMED</argLine>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
