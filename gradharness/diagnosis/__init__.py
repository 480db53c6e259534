"""The line that made a loss or a gradient non-finite, and the code that mends it."""
