<?xml version="1.0" encoding="UTF-8"?>
<!-- What Spark needs for AWS's S3 Tables catalog, beyond ../spark/pom.xml, which has Iceberg and the
     rest of the AWS SDK. Only the dependency list is used. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>nunatak.conformance</groupId>
  <artifactId>s3tables</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>software.amazon.s3tables</groupId>
      <artifactId>s3-tables-catalog-for-iceberg</artifactId>
      <version>0.1.8</version>
      <exclusions>
        <exclusion>
          <groupId>org.apache.iceberg</groupId>
          <artifactId>*</artifactId>
        </exclusion>
        <exclusion>
          <groupId>software.amazon.awssdk</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>s3tables</artifactId>
      <version>2.40.2</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
