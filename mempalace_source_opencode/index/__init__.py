"""The word index: which passages hold which words. It is a cache of the transcripts."""
