# A generator of any series, for each class, with soft-DTW as the ground cost. See docs/gan.md.
model:
  class_path: experiments.gan.series.model.SeriesGAN
  init_args:
    cost: soft_dtw
data:
  class_path: experiments.gan.series.data.SeriesSet
  init_args:
    path: null # generated series
trainer:
  max_steps: 1200
  gradient_clip_val: 1.0
