"""The HTML report: a static site, built from results alone."""
