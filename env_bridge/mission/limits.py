"""Size limits of a mission. docs/missions.md lists the same values."""

MAX_FILE_BYTES = 4 * 2**20
MAX_NESTING = 16
MAX_COORDINATE = 30_000_000  # the edge of Minecraft's world
MAX_DRAWN_BLOCKS = 50_000_000  # all drawing elements together, overlaps counted again
MAX_LINE_BLOCKS = 200_000  # lines are rasterized one block at a time
MAX_HANDLER_ENTRIES = 1000  # elements under <AgentHandlers>, each once for every type that it lists
MAX_EPISODE_TICKS = 720_000  # ten hours of game time
MAX_VIDEO_SIDE = 4096
MAX_SUBGOALS = 16
MAX_ITEMS = 42  # two rows of the smallest inventory patch
MAX_ROOM_SIDE = 32  # cells of a room world's map
MAX_ROOM_OBJECTS = 8  # including the goal, so that the keys fit in one row of the frame
