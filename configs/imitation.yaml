# Follow a path shown in the agent's own space. Your own: --data.path trajectory.npy
model:
  class_path: experiments.imitation.model.Imitator
  init_args:
    vehicle: point_mass
    loss: soft_dtw
data:
  class_path: experiments.imitation.data.Demonstration
  init_args:
    view: plane
trainer:
  max_steps: 400
  gradient_clip_val: 1.0e-4 # below nearly every norm, so a steep rollout weighs no more
