"""Cache monitors, and the policies that set affinities from them above any scheduler."""
