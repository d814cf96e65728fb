"""Two agents for one job, which the examples run. Neither knows of stormproxy."""
