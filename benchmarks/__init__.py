"""Timings beside the peers, and the simulations behind the small-sample factors."""
