# Kafka, MongoDB and Redis on loopback. `corelane bench stack up` runs this file with free ports
# and a fresh id; `docker compose up --wait` runs it with the defaults below.
name: corelane

services:
  kafka:
    image: apache/kafka:4.3.1
    ports:
      - 127.0.0.1:${CORELANE_KAFKA_PORT:-19092}:${CORELANE_KAFKA_PORT:-19092}
    environment:
      CLUSTER_ID: ${CORELANE_STACK_ID:-corelanelocalstack000w}
      KAFKA_LISTENERS: PLAINTEXT://:${CORELANE_KAFKA_PORT:-19092},CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:${CORELANE_KAFKA_PORT:-19092}
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG4J_ROOT_LOGLEVEL: WARN
      KAFKA_HEAP_OPTS: -Xms1g -Xmx1g
      KAFKA_JVM_PERFORMANCE_OPTS: -XX:+UseZGC -XX:-UsePerfData -XX:+UseTransparentHugePages
      # kafka.properties, beside this file, gives the reasons for the rest.
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_NUM_NETWORK_THREADS: 2
      KAFKA_NUM_IO_THREADS: 4
      KAFKA_LOG_CLEANER_DEDUPE_BUFFER_SIZE: 16777216

  mongodb:
    image: mongo:8.3.7
    # The member's address must work both inside and outside, so the two ports are the same.
    ports:
      - 127.0.0.1:${CORELANE_MONGODB_PORT:-27117}:${CORELANE_MONGODB_PORT:-27117}
    command:
      - --port=${CORELANE_MONGODB_PORT:-27117}
      - --replSet=${CORELANE_STACK_ID:-corelanelocalstack000w}
      - --bind_ip_all
      - --wiredTigerCacheSizeGB=1
      - --oplogSize=1024
      - --setParameter=diagnosticDataCollectionEnabled=false
      - --quiet
    environment:
      # Turns off the allocator's per-CPU caches, which crash on some kernels from 6.19 on.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    # Initiates the replica set. Later checks are rare, as starting mongosh disturbs a benchmark.
    healthcheck:
      test:
        - CMD
        - mongosh
        - --port=${CORELANE_MONGODB_PORT:-27117}
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({
          _id: '${CORELANE_STACK_ID:-corelanelocalstack000w}',
          members: [{_id: 0, host: '127.0.0.1:${CORELANE_MONGODB_PORT:-27117}'}]});
          quit(db.hello().isWritablePrimary ? 0 : 1)
      start_period: 2m
      start_interval: 2s
      interval: 24h

  redis:
    image: redis:8.8.0
    ports:
      - 127.0.0.1:${CORELANE_REDIS_PORT:-16379}:6379
    command:
      - redis-server
      - --dbfilename
      - ${CORELANE_STACK_ID:-corelanelocalstack000w}
      - --save
      - ""
