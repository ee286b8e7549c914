# Minecraft, a bridge and the agent server. docs/minecraft.md lists the variables and the variants in docker/.
name: cairn

x-cairn: &cairn
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *cairn
  build:
    context: .
    dockerfile: docker/server.Dockerfile

services:
  # Malmo has no authentication, so none of its ports is published and only the bridge shares its network.
  minecraft:
    image: ${MINECRAFT_IMAGE:-andkram/malmo}
    platform: linux/amd64
    init: true
    entrypoint: [bash, /opt/cairn/minecraft.sh]
    working_dir: /home/malmo/MalmoPlatform/Minecraft
    shm_size: 512m
    restart: unless-stopped
    networks: [game]
    volumes:
      - ./docker/minecraft.sh:/opt/cairn/minecraft.sh:ro
      - gradle:/home/malmo/.gradle
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/10000"]
      interval: 5s
      start_period: 45m # a first start downloads the game's assets

  # Makes the keys that are missing, and hands the bridge and the dashboard only the two that each needs.
  keys:
    <<: *server
    command:
      - sh
      - -c
      - >-
        cairn keys /srv/keys && cd /srv/keys &&
        cp server.key bridge.key_secret /srv/bridge-keys && cp server.key control.key_secret /srv/control-keys
    network_mode: none
    volumes:
      - keys:/srv/keys
      - bridge-keys:/srv/bridge-keys
      - control-keys:/srv/control-keys

  server:
    <<: *server
    command: >-
      cairn serve ${MISSION:-two-room} --backend malmo --bind tcp://0.0.0.0:5555 --keys /srv/keys
      --out /srv/runs/${RUN:-${MISSION:-two-room}} --resume ${SERVE_FLAGS:-}
    restart: on-failure
    stop_grace_period: 2m # to save the run
    shm_size: 1g
    networks: [control]
    ports: ["127.0.0.1:${PORT:-5555}:5555"]
    volumes:
      - keys:/srv/keys:ro
      - runs:/srv/runs
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, cairn, status, --keys, /srv/keys]
      interval: 15s
      start_period: 5m

  bridge:
    <<: *cairn
    build:
      context: .
      dockerfile: docker/bridge.Dockerfile
    command: >-
      python -m env_bridge ${MISSION:-two-room} --connect tcp://server:5555 --keys /srv/bridge-keys
      --backend malmo --minecraft minecraft:10000
    restart: on-failure
    networks: [game, control]
    volumes:
      - bridge-keys:/srv/bridge-keys:ro
    depends_on:
      minecraft: {condition: service_healthy}
      server: {condition: service_healthy}

  # Its log has the address to open, with the token.
  dashboard:
    <<: *server
    command: >-
      cairn dashboard /srv/runs --connect tcp://server:5555 --keys /srv/control-keys --host 0.0.0.0 --port 8050
    environment:
      CAIRN_DASHBOARD_TOKEN: ${CAIRN_DASHBOARD_TOKEN:-}
    restart: on-failure
    networks: [control]
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8050}:8050"]
    volumes:
      - control-keys:/srv/control-keys:ro
      - runs:/srv/runs:ro
    depends_on:
      keys: {condition: service_completed_successfully}

networks:
  game:
  control:

volumes:
  gradle:
  keys:
  bridge-keys:
  control-keys:
  runs:
