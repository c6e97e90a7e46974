"""Who is who in a set of images: clustering, and checks of its labels."""
