# The generator of gan.yaml under soft Gromov-DTW, learning from randomly rotated curves.
model:
  class_path: experiments.gan.model.GAN
  init_args:
    cost: gromov_dtw
    epsilon: 0.04
    spread: 0.6
data:
  class_path: experiments.gan.data.Trajectories
  init_args:
    path: null # generated digits
    rotate: true
trainer:
  max_steps: 1000
