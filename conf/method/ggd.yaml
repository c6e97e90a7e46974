# Sadeghi and Kittler 2006: Eq. 3 and 4, the generalised gradient direction, in LDA space.
name: ggd
black_box: false
projection: {name: lda}
matchers: [{name: ggd}]
backend: {name: raw}
