"""`toolgauge record`: a proxy on loopback that logs what an app asks its model."""
