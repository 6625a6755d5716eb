# Imitate in a simulator what other sensors saw. Your own: --data.path sensors.npy --data.start SEED
model:
  class_path: experiments.simulator.model.Learner
  init_args:
    other_space: true
    curriculum: 0.9
    population: 64
data:
  class_path: experiments.simulator.data.Task
  init_args:
    env: Pendulum-v1
    view: embedded
    unevenness: 0.0
    same_start: true
trainer:
  max_steps: 100
  accelerator: cpu # where the simulator runs
checkpoint_every: 20
