"""The built-in plugins: all knowledge of outside formats, using public names only."""
