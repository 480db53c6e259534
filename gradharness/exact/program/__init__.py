"""Programs: the mathematics that is judged, whatever it was made from."""
