# Imitate in a simulator what other sensors saw. Your own: --data.path sensors.npy --data.start SEED
model:
  class_path: experiments.simulator.model.Learner
  init_args:
    translation_steps: 40
data:
  class_path: experiments.simulator.data.Task
  init_args:
    env: Pendulum-v1
    view: embedded
    unevenness: 0.0
trainer:
  max_steps: 90
  accelerator: cpu # where the simulator runs
checkpoint_every: 20
