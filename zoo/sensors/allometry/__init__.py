"""From tree lists to the biomass and carbon of plots, with their errors."""
