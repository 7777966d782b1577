"""Word vectors from a Hugging Face model. transformers is imported only when there is work."""
