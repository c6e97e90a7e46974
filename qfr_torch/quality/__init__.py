"""Quality labels from scores, and quality features from images."""
