# Imitate in a simulator. Your own: --data.env Hopper-v5 --data.path observations.npy
model:
  class_path: experiments.simulator.model.Learner
data:
  class_path: experiments.simulator.data.Task
  init_args:
    env: Pendulum-v1
trainer:
  max_steps: 60
  accelerator: cpu # where the simulator runs
checkpoint_every: 20
