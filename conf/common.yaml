defaults:
  - detector: yunet  # finds faces that have no landmark file; detector.path=FILE names its model; none: aligned crops
  - embedder: auto  # embeds photos; embedder.path=FILE names an ONNX network; pixels needs no network
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

data:
  path: null  # samples: arrays, a table, a folder of photos or one photo
  labels: null  # a table of names and subjects, for samples that lack them
  features: null  # a table of more quality measures, joined by name
  columns: {}  # which column is which, where a file leaves it open, as in data.columns.subject=id
  perturb: false  # also register each photo under 24 perturbations of its eyes (embedder=pixels)
  eye_noise: 0.0  # noise on the eyes' positions, as a fraction of their distance

detector:
  faces: main  # main takes the face that the photo is of; all gives a row for each face
embedder:
  channels: null  # rgb or bgr, as the network takes them; a model repeats these five options
  mean: null  # one number or three, on the scale of 0 to 255, to subtract from the network's input
  std: null  # likewise, to divide it by
  size: null  # the side of the network's input, if its file does not say
  views: null  # one, mirror, or auto, the default, which takes a second look at poor photos
out: outputs/${qfr_command:}/${now:%Y-%m-%d_%H-%M-%S}  # the folder for the results; a new one in outputs/
device: auto  # auto, cpu or cuda
seed: 0  # the same seed gives the same result

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
