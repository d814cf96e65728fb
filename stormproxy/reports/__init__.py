"""What people read: results, sessions, and the reference to faults and profiles."""
