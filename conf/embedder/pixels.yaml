# The face itself, registered on the eyes to 64 x 49 and equalised (Sadeghi and Kittler 2006).
name: pixels
path: null
