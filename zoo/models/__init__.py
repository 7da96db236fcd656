"""The plugin contract and the registry. Importing this package loads no heavy library."""
