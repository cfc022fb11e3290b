"""From a study file and overrides to validated cells."""
