"""What the scripts that check, record and time libtenon-text share."""
