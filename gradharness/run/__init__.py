"""Running cells: samples go to a backend, and its answers to the judge."""
