"""The proxy's end of the probe's connections. Each turns calls that are not HTTP into ordinary exchanges."""
