<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the Spring Boot application. The Makefile copies them and calls javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tercet</groupId>
  <artifactId>spring-checks</artifactId>
  <version>1</version>
  <dependencies>
    <!-- Later starters bring a client, 5.3.1 or 5.3.2, whose sendAndReceive fails with any broker. -->
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-spring-boot-starter</artifactId>
      <version>2.3.1</version>
    </dependency>
  </dependencies>
</project>
