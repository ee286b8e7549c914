"""UHRL and Stepwise UHRL: agents that discover their own subgoals.

`anomalies` detects rewarding states, `search` runs the stages, and `meta` learns the plan. `agent` combines
them with a controller: `rooms` acts on the cell and items of a room world, and `pixels` on frames.
"""
