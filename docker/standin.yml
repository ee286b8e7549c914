# The stand-in in Minecraft's place.
services:
  minecraft:
    image: !reset null
    platform: !reset null
    entrypoint: !reset null
    working_dir: !reset null
    volumes: !reset null
    build:
      context: .
      dockerfile: docker/bridge.Dockerfile
    command: cairn standin --host 0.0.0.0 ${STANDIN_FLAGS:-}
    cap_drop: [ALL]
    healthcheck:
      start_period: 5m
