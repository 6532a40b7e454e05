"""Mathematical functions and random numbers, written once against the IR builder."""
