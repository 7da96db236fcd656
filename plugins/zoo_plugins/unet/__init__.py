"""A UNet that learns from sparse labels."""
