"""What simulators and fitters promise each other, the records that they pass, and the typed config."""
