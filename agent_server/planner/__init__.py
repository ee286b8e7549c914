"""The planner (the `critic` settings): Q-values from value iteration on a graph of visited positions.

`motion` measures each macro-action's displacement, and `transition_log` stores poses and success credit.
`graph_builder` turns a log into a `graph`, `rewards` assigns rewards to its states, and `plan` runs value
iteration. `planner` connects these to the actor.
"""
