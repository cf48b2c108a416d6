"""Records the operator calls of a script. docs/recordings.md says what is kept."""
