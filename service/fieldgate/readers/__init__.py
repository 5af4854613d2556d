"""From users' bytes and files to arrays. What is malformed or ambiguous raises InputError."""
