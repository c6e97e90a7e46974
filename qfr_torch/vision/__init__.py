"""From a photo to a face: detection, registration, measures and embedders."""
