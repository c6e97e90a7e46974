# Sadeghi and Kittler 2006: Eq. 3 and 5, the gradient direction, in LDA space.
name: gd
black_box: false
projection: {}
matchers: [{name: gd}]
backend: {name: raw}
