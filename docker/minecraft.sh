#!/bin/bash
# Replaces the entry point of Malmo's image, which keeps running after Minecraft exits. Run it in the Minecraft
# directory. It exits when Gradle does, so that Docker restarts it.
set -u

# Every account on a Linux host can connect to the container, and Malmo's README publishes this password.
if [ "${VNC_PW:-vncpassword}" = vncpassword ]; then
    VNC_PW=$(head -c 6 /dev/urandom | base64) # VNC uses eight characters
    export VNC_PW
fi
"${STARTUPDIR:-/dockerstartup}/vnc_startup.sh" echo "The display is up."
mkdir -p run/config
printf 'malmoports {\n  I:portOverride=%d\n}\n' "${MALMO_PORT:-10000}" > run/config/malmomodCLIENT.cfg

# Malmo's launcher runs the same tasks, one Gradle process each. They need the network: the build uses a
# snapshot of ForgeGradle, whose download tasks ignore Gradle's offline mode.
for task in setupDecompWorkspace build runClient; do
    if ! ./gradlew --no-daemon "$task"; then
        echo "Gradle task $task failed. See 'When Minecraft does not start' in docs/minecraft.md." >&2
        exit 1
    fi
done
echo "Minecraft has stopped." >&2
exit 1
