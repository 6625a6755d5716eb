# Follow a path shown in another space. Your own: --data.path trajectory.npy
model:
  class_path: experiments.imitation.model.Imitator
  init_args:
    vehicle: point_mass
    loss: gromov_dtw
    gamma: 0.0
data:
  class_path: experiments.imitation.data.Demonstration
  init_args:
    view: embedded
trainer:
  max_steps: 400
  gradient_clip_val: 1.0e-4 # below nearly every norm, so a steep rollout weighs no more
