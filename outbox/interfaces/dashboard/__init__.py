"""The dashboard: static pages, the JSON that they read, and consumers' reports."""
