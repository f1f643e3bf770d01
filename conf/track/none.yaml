# Nothing is sent to a tracker.
name: none
