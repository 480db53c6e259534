"""Each native op in terms of safe ops. The native op has checked the arguments."""
