# Follow what moves in a video. Your own: --data.path video.mp4
model:
  class_path: experiments.imitation.model.Imitator
  init_args:
    vehicle: car
    loss: gromov_dtw
    gamma: 0.0
data:
  class_path: experiments.imitation.data.Demonstration
  init_args:
    view: video
trainer:
  max_steps: 400
  gradient_clip_val: 1.0e-4 # below nearly every norm, so a steep rollout weighs no more
