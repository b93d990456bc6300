"""The optional model provider, and the jobs that it or the attached agent can do."""
