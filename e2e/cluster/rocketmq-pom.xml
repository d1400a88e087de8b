<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of an Apache RocketMQ broker and name server. rocketmq.go sets rocketmq-broker.version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tercet</groupId>
  <artifactId>rocketmq-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-broker</artifactId>
      <version>${rocketmq-broker.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-namesrv</artifactId>
      <version>${rocketmq-broker.version}</version>
    </dependency>
  </dependencies>
</project>
