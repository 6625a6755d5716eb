# The generator of gan.yaml against a critic, which learns the embedding of the ground cost.
model:
  class_path: experiments.gan.model.GAN
  init_args:
    cost: soft_dtw
    gamma: 0.1
    warp_penalty: 0.3 # 3γ, as in SoftDTWLoss
    critic: true
data:
  class_path: experiments.gan.data.Trajectories
  init_args:
    path: null # generated digits
trainer:
  max_steps: 1000
