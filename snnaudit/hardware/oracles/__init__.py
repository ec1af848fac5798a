"""The vendors' own simulators, as a check on the replay."""
