# Average randomly turned drawings. Real data: --data.path DATA/quickdraw/raw/hand.ndjson
model:
  class_path: experiments.barycenter.model.Barycenter
  init_args:
    metric: gromov_dtw
    gamma: 1.0
data:
  class_path: experiments.barycenter.data.Members
  init_args:
    rotate: true
trainer:
  max_steps: 100
