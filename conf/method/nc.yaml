# Sadeghi and Kittler 2006: Eq. 2, normalised correlation, in LDA space.
name: nc
black_box: false
projection: {name: lda}
matchers: [{name: nc}]
backend: {name: raw}
