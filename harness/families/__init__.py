"""The shipped models, a user's own, and the survey files that they read."""
