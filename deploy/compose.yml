# Three nodes for clients on this machine, from a clone: docker compose -f deploy/compose.yml up --build
#
#   Kafka     127.0.0.1:9092,127.0.0.1:9093,127.0.0.1:9094
#   AMQP      127.0.0.1:5672 to 5674
#   RocketMQ  127.0.0.1:9876;127.0.0.1:9877;127.0.0.1:9878
#   HTTP      http://127.0.0.1:15672 to 15674
#
# There are no logins, so the ports are published on loopback only. A node's ports are the same inside and outside its
# container, because it tells clients where to connect. docs/install.md says how to serve other containers.

name: tercet

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  ulimits:
    nofile: 131072

services:
  tercet-1:
    <<: *node
    command: >-
      serve --node-id 1 --port-offset 0 --advertise ${ADVERTISE_1:-127.0.0.1} --allow-anonymous
      --cluster 1=tercet-1:7400,2=tercet-2:7401,3=tercet-3:7402
    ports:
      - "127.0.0.1:5672:5672"
      - "127.0.0.1:9092:9092"
      - "127.0.0.1:9876:9876"
      - "127.0.0.1:10911:10911"
      - "127.0.0.1:15672:15672"
    volumes:
      - data-1:/var/lib/tercet

  tercet-2:
    <<: *node
    command: >-
      serve --node-id 2 --port-offset 1 --advertise ${ADVERTISE_2:-127.0.0.1} --allow-anonymous
      --cluster 1=tercet-1:7400,2=tercet-2:7401,3=tercet-3:7402
    ports:
      - "127.0.0.1:5673:5673"
      - "127.0.0.1:9093:9093"
      - "127.0.0.1:9877:9877"
      - "127.0.0.1:10912:10912"
      - "127.0.0.1:15673:15673"
    volumes:
      - data-2:/var/lib/tercet

  tercet-3:
    <<: *node
    command: >-
      serve --node-id 3 --port-offset 2 --advertise ${ADVERTISE_3:-127.0.0.1} --allow-anonymous
      --cluster 1=tercet-1:7400,2=tercet-2:7401,3=tercet-3:7402
    ports:
      - "127.0.0.1:5674:5674"
      - "127.0.0.1:9094:9094"
      - "127.0.0.1:9878:9878"
      - "127.0.0.1:10913:10913"
      - "127.0.0.1:15674:15674"
    volumes:
      - data-3:/var/lib/tercet

volumes:
  data-1:
  data-2:
  data-3:
