# Make or update a gallery of people, with one template a person.
# It prints who is in the gallery, and does only that if there is nothing to add or remove.
#
# example: qfr enrol checkpoint=model/model.pt gallery=people.pt data.path=photos
defaults:
  - common
  - _self_

checkpoint: null  # the model.pt, which adding needs
gallery: null  # the .pt file to make or update
person: null  # whom all of data.path shows; by default its subjects, folders or file names say
remove: []  # people to take out first, as in [ann,bob]
