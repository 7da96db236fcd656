"""What a model's predictions rest on: SHAP values, and changes to its input."""
