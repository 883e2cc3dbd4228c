"""Cases of several suites in one run."""
