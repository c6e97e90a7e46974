# Sadeghi and Kittler 2006: Eq. 1, the Euclidean distance, in LDA space.
name: euclidean
black_box: false
projection: {name: lda}
matchers: [{name: euclidean}]
backend: {name: raw}
