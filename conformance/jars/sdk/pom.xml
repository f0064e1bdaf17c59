<?xml version="1.0" encoding="UTF-8"?>
<!-- The AWS SDK for Java, for clients/java/SdkClient.java. Only the dependency list is used. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>nunatak.conformance</groupId>
  <artifactId>sdk</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>s3</artifactId>
      <version>2.59.7</version>
    </dependency>
  </dependencies>
</project>
