<?xml version="1.0" encoding="UTF-8"?>
<!-- The Java programs that the tests run. Nothing is built: fetch.sh copies each profile's jars into a cache. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tain</groupId>
  <artifactId>test-kafka</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>1.7.36</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <profiles>
    <!-- A broker, its tools, Connect and MirrorMaker 2. -->
    <profile>
      <id>kraft</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>${wanted.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-tools</artifactId>
          <version>${wanted.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>connect-runtime</artifactId>
          <version>${wanted.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>connect-mirror</artifactId>
          <version>${wanted.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- An old broker, which brings ZooKeeper along. -->
    <profile>
      <id>zookeeper</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>${wanted.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- An older one, whose own ZooKeeper does not run on Java 17. -->
    <profile>
      <id>scala-2.12</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.12</artifactId>
          <version>${wanted.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.zookeeper</groupId>
          <artifactId>zookeeper</artifactId>
          <version>3.5.9</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- Kafka Streams, for the stateful applications that the tests move. -->
    <profile>
      <id>streams</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams</artifactId>
          <version>${wanted.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- A third party's client of Connect's REST API. -->
    <profile>
      <id>connect-client</id>
      <dependencies>
        <dependency>
          <groupId>org.sourcelab</groupId>
          <artifactId>kafka-connect-client</artifactId>
          <version>${wanted.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- The login handlers that users have, which prove our stand-ins for the clouds. -->
    <profile>
      <id>login-handlers</id>
      <dependencies>
        <!-- The handlers name different releases of Jackson, whose parts must agree. -->
        <dependency>
          <groupId>com.fasterxml.jackson.core</groupId>
          <artifactId>jackson-databind</artifactId>
          <version>2.22.1</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-clients</artifactId>
          <version>${wanted.version}</version>
        </dependency>
        <dependency>
          <groupId>org.bitbucket.b_c</groupId>
          <artifactId>jose4j</artifactId>
          <version>0.9.6</version>
        </dependency>
        <dependency>
          <groupId>software.amazon.msk</groupId>
          <artifactId>aws-msk-iam-auth</artifactId>
          <version>2.4.0</version>
        </dependency>
        <dependency>
          <groupId>com.google.cloud.hosted.kafka</groupId>
          <artifactId>managed-kafka-auth-login-handler</artifactId>
          <version>1.0.6</version>
          <exclusions>
            <exclusion>
              <groupId>io.confluent</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>io.strimzi</groupId>
          <artifactId>kafka-oauth-client</artifactId>
          <version>0.18.1</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <!-- slf4j-simple must be the only logging back end. -->
          <excludeArtifactIds>slf4j-reload4j,slf4j-log4j12,log4j-slf4j-impl</excludeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
