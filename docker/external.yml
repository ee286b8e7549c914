# Minecraft clients that are already running, on this machine or others. A client dials back to the address
# that called it, so the bridge uses the host's network.
services:
  minecraft:
    profiles: [unused]
  bridge:
    network_mode: host
    networks: !reset null
    command: >-
      python -m env_bridge ${MISSION:-two-room} --connect tcp://127.0.0.1:${PORT:-5555} --keys /srv/bridge-keys
      --backend malmo --minecraft ${MINECRAFT:-127.0.0.1:10000}
    depends_on: !override
      server: {condition: service_healthy}
