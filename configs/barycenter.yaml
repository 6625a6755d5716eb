# Average a set under SoftDTWLoss(). Real data: --data.path DATA/quickdraw/raw/hand.ndjson
model:
  class_path: experiments.barycenter.model.Barycenter
  init_args:
    metric: soft_dtw
data:
  class_path: experiments.barycenter.data.Members
trainer:
  max_steps: 200
