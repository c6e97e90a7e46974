# Sadeghi and Kittler 2006: Eq. 3 and 5, the gradient direction, in LDA space.
name: gd
black_box: false
projection: {name: lda}
matchers: [{name: gd}]
backend: {name: raw}
