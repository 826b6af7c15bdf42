"""The steps of `linked_ot`, one a file."""
