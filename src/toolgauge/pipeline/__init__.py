"""The stages, the order that they run in, sweeps, and the fingerprints that DVC depends on."""
