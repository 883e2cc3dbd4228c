"""Steps of other networks."""
