"""Named keys, and the credentials of people who have signed in."""

# Of every item here. IAM lets only the api function write items with it.
PREFIX = "access#"
