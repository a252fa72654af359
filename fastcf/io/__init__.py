"""Images, annotations and model files."""
