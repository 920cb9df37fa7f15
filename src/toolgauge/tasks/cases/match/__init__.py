"""Whether a value or a text matches what a case expects. Nothing here knows of cases, turns or scores."""
