<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars that tests/run fetches for Server.java. Nothing is built with it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>corelane</groupId>
  <artifactId>pushy-server</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.eatthepath</groupId>
      <artifactId>pushy</artifactId>
      <version>${pushy.version}</version>
    </dependency>
  </dependencies>
</project>
