"""From downloaded products and tree lists to predictors and labels."""
