"""A run's settings, in one group for each concern. A group's file also holds its table, and builds its part."""
