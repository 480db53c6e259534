"""The sweep: every input of a dtype, judged close to the speed of the framework."""
