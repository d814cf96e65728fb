"""Whether a run of an agent needs a person. docs/triage.md gives the policy in words."""
