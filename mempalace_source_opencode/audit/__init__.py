"""Looking at what the pipeline has done, and taking it back."""
