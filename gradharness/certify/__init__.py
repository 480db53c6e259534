"""Certifying a device in the time that there is, over as many sittings as it takes."""
