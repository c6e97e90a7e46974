# Compare methods, or judge a trained model, on unseen people.
# It writes metrics.json, report.html, figures and TensorBoard events.
#
# example: qfr evaluate data.path=faces.npz methods=[raw,plda,bilinear]
defaults:
  - common
  - scored
  - fitted
  - _self_
  - experiment: null  # a named study of the research data in QFR_DATA

methods: []  # the methods to compare; by default those that suit the data
versus: []  # other networks' embeddings of the same images, to compare with data.path
checkpoint: null  # a model.pt to judge instead
protocol: null  # folds, list, loso, groups, all or banca_mc/md/ma/ud/ua/p/g; by default the one that suits the data
quality: []  # columns or features to judge as quality measures, higher being better
training_people: []  # also gives the EER when trained on only so many people
report:
  by: null  # a column, such as camera, to give FMR and FNMR for each of its groups
  photos: false  # shows the photos of the worst pairs
