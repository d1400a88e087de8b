<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of RocketMQ's Java client and mqadmin. The Makefile sets the version and calls javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tercet</groupId>
  <artifactId>rocketmq-checks</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-tools</artifactId>
      <version>${rocketmq.version}</version>
    </dependency>
  </dependencies>
</project>
