"""Who is who in a set of images: checks of its labels."""
