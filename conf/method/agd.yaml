# Sadeghi and Kittler 2006: the approximate gradient direction, in LDA space.
name: agd
black_box: false
projection: {name: lda}
matchers: [{name: agd}]
backend: {name: raw}
