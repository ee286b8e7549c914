"""`python -m agent_server.cli`, the same as `cairn`."""

from agent_server.cli import main

main()
