"""Many runs from one file, in local processes or on a Ray cluster. Only `cluster` imports Ray."""
