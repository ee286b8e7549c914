# Three Minecraft clients. Each has a Gradle cache of its own, as Gradle's locks do not work across containers.
x-client: &client
  file: docker-compose.yml
  service: minecraft

services:
  minecraft-2:
    extends: *client
    volumes: ["gradle-2:/home/malmo/.gradle"]
  minecraft-3:
    extends: *client
    volumes: ["gradle-3:/home/malmo/.gradle"]
  bridge:
    command: >-
      python -m env_bridge ${MISSION:-two-room} --connect tcp://server:5555 --keys /srv/bridge-keys
      --backend malmo --minecraft minecraft:10000 minecraft-2:10000 minecraft-3:10000

volumes:
  gradle-2:
  gradle-3:
