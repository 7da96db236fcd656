"""What the networks share: one training loop, and what it needs."""
