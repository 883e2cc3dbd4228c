"""The first training step of a process, with an empty cache and with a warm one."""
