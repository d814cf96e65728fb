"""The suite's own model, which writes mutations, plays users and judges."""
