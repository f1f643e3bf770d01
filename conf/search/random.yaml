# Each family's default configuration, then independent draws from its space.
name: random
