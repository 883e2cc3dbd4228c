"""What `./dev` does. It runs on the Python of the host, 3.9 or later, with no packages."""
