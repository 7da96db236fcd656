"""Column CO₂: soundings of OCO-2 and OCO-3 as labels, and TCCON stations as a reference."""
