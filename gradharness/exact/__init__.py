"""The mathematics: formulas, arithmetic, programs, spaces, specs, and the oracle over them."""
