"""Two agents for one job. Neither knows of stormproxy: they follow the usual proxy variables."""
