"""Support agents and stand-ins for their backends, so that stormproxy can be tried with no key."""
