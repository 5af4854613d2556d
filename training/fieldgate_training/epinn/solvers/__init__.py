"""Classical solvers, for the problems whose conditions determine the solution."""
